#ifndef NPUD_DAEMON_APP_OPTIONS_H_
#define NPUD_DAEMON_APP_OPTIONS_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/history/options.h"
#include "daemon/scheduler/core/types.h"
#include "daemon/session/quotas.h"

namespace npud::daemon {

// settings.cc says what each means, and reads it.
struct Options {
  // Empty selects the usual path, or with a command a private one.
  std::string socket;
  std::optional<gid_t> socket_group;
  std::optional<gid_t> admin_group;
  std::string recovery_command;
  // If set, whoever listens there runs the recovery command.
  std::string recovery_socket;
  std::set<uint8_t> power_modes;
  // If set, whoever listens there sets them.
  std::string power_socket;
  absl::Duration max_hold = absl::InfiniteDuration();
  // ADDRESS:PORT, or empty for none.
  std::string metrics_listen;
  // Empty for none.
  std::string history;
  HistoryLimits history_limits;
  std::string device;
  std::optional<int> budget;
  // By default 1 on npu1, and 0 (no cap) on npu2.
  std::optional<int> max_tenants;
  // By default off on npu1, and on on npu2.
  std::optional<bool> batching;
  int spare_workers = 2;
  core::Policy policy;
  // Released, and so still accepted.
  absl::Duration stall_time = absl::Seconds(5);
  Limits limits;
  // Empty selects "info", or with a command "warning".
  std::string log_level;
  std::vector<std::string> command;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_OPTIONS_H_
