#include "common/base/text.h"

#include <gtest/gtest.h>

namespace npud {
namespace {

TEST(Printable, KeepsOrdinaryTextInAnyScript) {
  EXPECT_EQ(Printable("größe 日本 {} %s \\"), "größe 日本 {} %s \\");
}

TEST(Printable, EscapesWhatSteersATerminalOrALog) {
  EXPECT_EQ(Printable("a\nb\x1b[2J"), "a\\x0ab\\x1b[2J");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(Printable(std::string{'\xe2', '\x80', '\xae'}), "\\xe2\\x80\\xae");
}

TEST(Printable, EscapesInvalidUtf8) {
  EXPECT_EQ(Printable("\xff\xc0\xaf\xe6\x97"), "\\xff\\xc0\\xaf\\xe6\\x97");
  EXPECT_EQ(Printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");
}

TEST(Printable, ShortensBetweenCharacters) {
  EXPECT_EQ(Printable("日本語", 4), "日本...");
}

TEST(Quoted, TextCannotCloseTheQuotes) {
  EXPECT_EQ(Quoted("a' uid=0 label='b"), R"('a\x27 uid=0 label=\x27b')");
}

TEST(Quoted, ABackslashCannotHideAQuote) {
  EXPECT_EQ(Quoted("a\\"), R"('a\x5c')");
  EXPECT_EQ(Quoted("a\\' b"), R"('a\x5c\x27 b')");
  EXPECT_EQ(Quoted("a\\x2"), R"('a\x5cx2')");
}

TEST(Quoted, LeavesTheEscapesOfPrintableAlone) {
  EXPECT_EQ(Quoted(Printable("a\nb")), R"('a\x0ab')");
}

TEST(Quoted, ShortensBetweenEscapes) {
  EXPECT_EQ(Quoted("''''", 5), R"('\x27\x27...')");
  EXPECT_EQ(Quoted(Printable("\n\n"), 1), R"('\x0a...')");
}

TEST(FormatBytes, PicksTheUnit) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(FormatBytes(UINT64_MAX), "16 EiB");
}

}  // namespace
}  // namespace npud
