#include "daemon/app/values.h"

#include <grp.h>

#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};

absl::Status IsNot(const std::string& text, const std::string& wanted) {
  return absl::InvalidArgumentError(Quoted(text) + " is not " + wanted);
}

std::string Squeezed(const std::string& text) {
  return absl::StrReplaceAll(text, {{" ", ""}});
}

}  // namespace

absl::StatusOr<int> ParseCount(const std::string& text, int least, int most) {
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= least && count <= most) {
    return count;
  }
  return IsNot(text, absl::StrCat("a whole number from ", least, " to ", most));
}

absl::StatusOr<bool> ParseSwitch(const std::string& text) {
  if (text == "on" || text == "true") return true;
  if (text == "off" || text == "false") return false;
  return IsNot(text, "on or off");
}

absl::StatusOr<absl::Duration> ParseTime(const std::string& text) {
  absl::Duration time;
  if (absl::ParseDuration(Squeezed(text), &time) &&
      time > absl::ZeroDuration()) {
    return time;
  }
  return IsNot(text, "a positive duration such as 500ms, 30s or 10m");
}

absl::StatusOr<uint64_t> ParseSize(const std::string& text) {
  const std::string word = absl::AsciiStrToLower(Squeezed(text));
  const size_t digits = word.find_last_of("0123456789") + 1;
  const std::string unit = word.substr(digits);
  double number = 0;
  if (!absl::SimpleAtod(word.substr(0, digits), &number)) number = 0;
  for (size_t i = 0; i < kUnits.size(); ++i) {
    const std::string full = absl::AsciiStrToLower(kUnits.at(i));
    const std::string letter = full.substr(0, 1);
    if (unit != full && unit != letter && unit != (i ? letter + "b" : "")) {
      continue;
    }
    const double bytes = std::ldexp(number, static_cast<int>(10 * i));
    if (bytes >= 1 && bytes <= 0x1p50) return static_cast<uint64_t>(bytes);
  }
  return IsNot(text, "a size from 1 B to 1024 TiB, such as 512MiB or 2GiB");
}

std::string ShowSize(uint64_t bytes) {
  size_t unit = 0;
  for (; bytes % 1024 == 0 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrCat(bytes, kUnits.at(unit));
}

absl::StatusOr<gid_t> ParseGroup(const std::string& text) {
  if (const group* entry = getgrnam(text.c_str())) return entry->gr_gid;
  if (gid_t gid = 0; absl::SimpleAtoi(text, &gid)) return gid;
  return absl::InvalidArgumentError("there is no group " + Quoted(text) +
                                    "; create it with groupadd");
}

absl::StatusOr<std::string> ParseLogLevel(const std::string& text) {
  std::string level = absl::AsciiStrToLower(text);
  for (const char* known : {"debug", "info", "warning", "error", "off"}) {
    if (level == known) return level;
  }
  return IsNot(text, "one of debug, info, warning, error and off");
}

}  // namespace npud::daemon
