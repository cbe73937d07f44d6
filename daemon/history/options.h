// The settings of the history file.

#ifndef NPUD_DAEMON_HISTORY_OPTIONS_H_
#define NPUD_DAEMON_HISTORY_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace npud::daemon {

struct HistoryLimits {
  static constexpr uint64_t kLeastBytes = 1 << 20;

  absl::Duration age = absl::Hours(30 * 24);
  uint64_t bytes = 512 << 20;
};

struct HistoryOptions {
  // Empty for no file.
  std::string path;
  HistoryLimits limits;
  bool simulated = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_OPTIONS_H_
