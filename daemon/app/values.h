// Parses the values of settings. Times and sizes are in common/base/units.h.

#ifndef NPUD_DAEMON_APP_VALUES_H_
#define NPUD_DAEMON_APP_VALUES_H_

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace npud::daemon {

absl::StatusOr<int> ParseCount(const std::string& text, int least, int most);

// "on" or "off", or "true" or "false".
absl::StatusOr<bool> ParseSwitch(const std::string& text);

// A name or a number.
absl::StatusOr<gid_t> ParseGroup(const std::string& text);

// Names with commas between them, or nothing.
absl::StatusOr<std::set<uint8_t>> ParsePowerModes(const std::string& text);
std::string FormatPowerModes(const std::set<uint8_t>& modes);

absl::StatusOr<std::string> ParseLogLevel(const std::string& text);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_VALUES_H_
