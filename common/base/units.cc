#include "common/base/units.h"

#include <array>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"

namespace npud {
namespace {

constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
// A double holds every whole number up to here.
constexpr double kLargestSize = 0x1p50;

absl::Status IsNot(const std::string& text, const char* wanted) {
  return absl::InvalidArgumentError(Quoted(text) + " is not " + wanted);
}

std::string WithoutSpaces(const std::string& text) {
  return absl::StrReplaceAll(text, {{" ", ""}});
}

std::optional<double> ToBytes(const std::string& word) {
  // SimpleAtod takes hexadecimal too, so the B of 0x1B is a digit.
  double number = 0;
  if (absl::SimpleAtod(word, &number)) return number;
  for (size_t i = 0; i < kUnits.size(); ++i) {
    const std::string full = absl::AsciiStrToLower(kUnits.at(i));
    const std::string letter = full.substr(0, 1);
    for (const std::string& unit : {full, letter, i ? letter + "b" : full}) {
      absl::string_view digits = word;
      if (absl::ConsumeSuffix(&digits, unit) &&
          absl::SimpleAtod(digits, &number)) {
        return std::ldexp(number, static_cast<int>(10 * i));
      }
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseTime(const std::string& text) {
  const absl::StatusOr<absl::Duration> time = ParseTimeOrZero(text);
  if (time.ok() && *time > absl::ZeroDuration()) return *time;
  return IsNot(text, "a positive duration such as 500ms, 30s or 10m");
}

absl::StatusOr<absl::Duration> ParseTimeOrZero(const std::string& text) {
  std::string word = WithoutSpaces(text);
  // Abseil's largest unit is the hour.
  uint32_t days = 0;
  if (const size_t unit = word.find('d');
      unit != std::string::npos &&
      absl::SimpleAtoi(word.substr(0, unit), &days)) {
    word = unit + 1 == word.size() ? "0" : word.substr(unit + 1);
  }
  absl::Duration time;
  if ((absl::ParseDuration(word, &time) ||
       absl::ParseDuration(word + "s", &time)) &&
      time >= absl::ZeroDuration()) {
    return absl::Hours(24) * days + time;
  }
  return IsNot(text, "a duration such as 90, 500ms, 10m or inf");
}

absl::StatusOr<uint64_t> ParseSize(const std::string& text) {
  const double bytes =
      ToBytes(absl::AsciiStrToLower(WithoutSpaces(text))).value_or(0);
  if (bytes >= 1 && bytes <= kLargestSize) return static_cast<uint64_t>(bytes);
  return IsNot(text, "a size from 1 B to 1024 TiB, such as 512MiB or 2GiB");
}

std::string FormatExactSize(uint64_t bytes) {
  size_t unit = 0;
  for (; bytes % 1024 == 0 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrCat(bytes, kUnits.at(unit));
}

}  // namespace npud
