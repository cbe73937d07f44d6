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

TEST(FormatBytes, PicksTheUnit) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(FormatBytes(UINT64_MAX), "16 EiB");
}

}  // namespace
}  // namespace npud
