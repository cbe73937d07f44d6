#include "daemon/app/values.h"

#include <grp.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/power_modes.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

absl::Status IsNot(const std::string& text, const std::string& wanted) {
  return absl::InvalidArgumentError(Quoted(text) + " is not " + wanted);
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

absl::StatusOr<gid_t> ParseGroup(const std::string& text) {
  if (const group* entry = getgrnam(text.c_str())) return entry->gr_gid;
  if (gid_t gid = 0; absl::SimpleAtoi(text, &gid)) return gid;
  return absl::InvalidArgumentError("there is no group " + Quoted(text) +
                                    "; create it with groupadd");
}

absl::StatusOr<std::set<uint8_t>> ParsePowerModes(const std::string& text) {
  std::set<uint8_t> modes;
  for (const auto part :
       absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const std::string name(part);
    const std::optional<uint8_t> mode = PowerModeNamed(name);
    if (!mode) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(name), " is not a power mode; choose from ",
                       absl::StrJoin(kPowerModes, ", ")));
    }
    modes.insert(*mode);
  }
  return modes;
}

std::string FormatPowerModes(const std::set<uint8_t>& modes) {
  return absl::StrJoin(modes, ",", [](std::string* out, uint8_t mode) {
    out->append(PowerModeName(mode));
  });
}

absl::StatusOr<std::string> ParseLogLevel(const std::string& text) {
  std::string level = absl::AsciiStrToLower(text);
  for (const char* known : {"debug", "info", "warning", "error", "off"}) {
    if (level == known) return level;
  }
  return IsNot(text, "one of debug, info, warning, error and off");
}

}  // namespace npud::daemon
