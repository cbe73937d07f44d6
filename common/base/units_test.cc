#include "common/base/units.h"

#include <gtest/gtest.h>

namespace npud {
namespace {

TEST(ParseTime, TakesUnitsSpacesAndBareSeconds) {
  for (const char* text : {"90", "90s", "90 s", "1.5m", "1m30s", "1m 30s",
                           "1m30", "90000ms", "+90"}) {
    EXPECT_EQ(ParseTime(text).value_or(absl::ZeroDuration()), absl::Seconds(90))
        << text;
  }
  EXPECT_EQ(ParseTime("0.5").value(), absl::Milliseconds(500));
  EXPECT_EQ(ParseTime("30d").value(), absl::Hours(720));
  EXPECT_EQ(ParseTime("1d 12h").value(), absl::Hours(36));
  EXPECT_EQ(ParseTime("inf").value(), absl::InfiniteDuration());
}

TEST(ParseTime, RefusesWhatIsNoTime) {
  for (const char* text :
       {"", " ", "s", "soon", "-1", "-inf", "d", "-1d", "1dd", "nan"}) {
    EXPECT_FALSE(ParseTime(text).ok()) << text;
    EXPECT_FALSE(ParseTimeOrZero(text).ok()) << text;
  }
}

TEST(ParseTime, TakesZeroOnlyWhenAsked) {
  for (const char* text : {"0", "0s", "0.0"}) {
    EXPECT_FALSE(ParseTime(text).ok()) << text;
    EXPECT_EQ(ParseTimeOrZero(text).value(), absl::ZeroDuration()) << text;
  }
}

TEST(ParseSize, TakesEverySpelling) {
  for (const char* text :
       {"1572864", "1572864B", "0x180000", "0X180000", "1536K", "1536k",
        "1536KB", "1536KiB", "0x600K", "1.5M", "1.5 mib", "1.572864e6"}) {
    EXPECT_EQ(ParseSize(text).value_or(0), 1572864) << text;
  }
  EXPECT_EQ(ParseSize("2GiB").value(), uint64_t{2} << 30);
  EXPECT_EQ(ParseSize("1024T").value(), uint64_t{1} << 50);
}

TEST(ParseSize, ReadsLettersAsHexadecimalDigitsFirst) {
  EXPECT_EQ(ParseSize("0x1B").value(), 27);
  EXPECT_EQ(ParseSize("0x1e3").value(), 0x1e3);
  EXPECT_EQ(ParseSize("0xbKB").value(), 11 << 10);
}

TEST(ParseSize, RefusesWhatIsNoSize) {
  for (const char* text : {"", "0", "0.5", "-1", "K", "0x", "1X", "1KK", "1bb",
                           "inf", "nan", "1025T", "99999999999G"}) {
    EXPECT_FALSE(ParseSize(text).ok()) << text;
  }
}

TEST(FormatExactSize, LosesNothing) {
  EXPECT_EQ(FormatExactSize(3 << 19), "1536KiB");
  for (const uint64_t bytes : {1ULL, 1025ULL, 1ULL << 30, (1ULL << 50) - 1}) {
    EXPECT_EQ(ParseSize(FormatExactSize(bytes)).value(), bytes);
  }
}

}  // namespace
}  // namespace npud
