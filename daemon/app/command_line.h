#ifndef NPUD_DAEMON_APP_COMMAND_LINE_H_
#define NPUD_DAEMON_APP_COMMAND_LINE_H_

#include <variant>

#include "daemon/app/configuration.h"

namespace npud::daemon {

struct CommandLine {
  enum class Action {
    kServe,
    kCheck,
    kRequestRecovery,
    kRunRecovery,
    kRunPowerHelper
  };

  Action action = Action::kServe;
  Configuration::Sources sources;
};

// Returns what to do, or the exit code after printing help or a usage error.
std::variant<CommandLine, int> ParseCommandLine(int argc, char** argv);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_COMMAND_LINE_H_
