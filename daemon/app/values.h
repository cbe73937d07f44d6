// The kinds of value that settings have, from text and back.

#ifndef NPUD_DAEMON_APP_VALUES_H_
#define NPUD_DAEMON_APP_VALUES_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace npud::daemon {

absl::StatusOr<int> ParseCount(const std::string& text, int least, int most);

// "on" or "off", or "true" or "false".
absl::StatusOr<bool> ParseSwitch(const std::string& text);

// "500ms", "1m30s". It must be positive.
absl::StatusOr<absl::Duration> ParseTime(const std::string& text);

// "4096", "64K", "1.5 GiB". All units are powers of 1024.
absl::StatusOr<uint64_t> ParseSize(const std::string& text);
// In the largest unit that loses nothing.
std::string ShowSize(uint64_t bytes);

// A name or a number.
absl::StatusOr<gid_t> ParseGroup(const std::string& text);

absl::StatusOr<std::string> ParseLogLevel(const std::string& text);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_VALUES_H_
