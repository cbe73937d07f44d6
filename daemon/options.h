#ifndef NPUD_DAEMON_OPTIONS_H_
#define NPUD_DAEMON_OPTIONS_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/types.h"
#include "daemon/jobs/limits.h"

namespace npud {

struct Options {
  // Empty selects the usual path, or with a command a private one.
  std::string socket;
  std::optional<gid_t> socket_group;
  std::optional<gid_t> admin_group;
  std::string recovery_command;
  std::string device;
  std::optional<int> budget;
  // By default 1 on npu1, and 0 (no cap) on npu2.
  std::optional<int> max_tenants;
  int spare_workers = 2;
  core::Policy policy;
  Limits limits;
  // Empty selects "info", or with a command "warning".
  std::string log_level;
  std::vector<std::string> command;
};

// Returns the options, or the exit code after printing help or a usage error.
std::variant<Options, int> ParseOptions(int argc, char** argv);

}  // namespace npud

#endif  // NPUD_DAEMON_OPTIONS_H_
