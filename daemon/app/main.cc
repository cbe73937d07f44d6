#include <iostream>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "daemon/app/command_line.h"
#include "daemon/app/power_unit.h"
#include "daemon/app/recovery_unit.h"
#include "daemon/app/refusal.h"
#include "daemon/app/serve.h"
#include "daemon/worker/wire.h"
#include "daemon/worker/worker_main.h"

namespace npud::daemon {
namespace {

// Returns the exit code.
absl::StatusOr<int> Execute(const CommandLine& line) {
  NPUD_ASSIGN_OR_RETURN(Configuration configuration,
                        Configuration::Load(line.sources));
  const Options& options = configuration.options();
  switch (line.action) {
    case CommandLine::Action::kCheck:
      if (configuration.file().empty()) {
        std::cerr << "npud: no file was checked; name one with --config\n";
      }
      return kExitOk;
    case CommandLine::Action::kRequestRecovery:
      return RequestRecovery(options.recovery_socket);
    case CommandLine::Action::kRunRecovery:
      return RunRecovery(options.recovery_command);
    case CommandLine::Action::kRunPowerHelper:
      NPUD_RETURN_IF_ERROR(RunPowerHelper(options));
      return kExitOk;
    case CommandLine::Action::kServe:
      break;
  }

  return Serve(configuration).Imitate();
}

}  // namespace
}  // namespace npud::daemon

int main(int argc, char** argv) {
  // Debian's Abseil has this on, and it takes gRPC's reuse of mutexes'
  // addresses for a cycle.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (uint32_t limit = 0;
      argc == 3 && std::string_view(argv[0]) == npud::wire::kWorkerName &&
      absl::SimpleAtoi(argv[2], &limit)) {
    npud::worker::Main(argv[1], limit);
  }
  const auto parsed = npud::daemon::ParseCommandLine(argc, argv);
  if (const int* code = std::get_if<int>(&parsed)) {
    if (*code == npud::kExitOk) return *code;
    npud::daemon::RefuseClients(absl::InvalidArgumentError(
        "its command line has a mistake; see `journalctl -u npud`"));
    return *code;
  }
  const auto& line = *std::get_if<npud::daemon::CommandLine>(&parsed);
  const auto code = npud::daemon::Execute(line);
  if (code.ok()) return *code;
  for (const auto mistake : absl::StrSplit(code.status().message(), '\n')) {
    std::cerr << "npud: " << mistake << "\n";
  }
  if (line.action == npud::daemon::CommandLine::Action::kServe) {
    npud::daemon::RefuseClients(code.status());
  }
  return npud::kExitRefused;
}
