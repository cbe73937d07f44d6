// Lets an unprivileged npud have root run the recovery command.
//
// A connection to npud-recovery.socket starts a root unit, which takes the
// command from root's configuration file and answers with one byte, its exit
// code. The unit reads nothing from npud, so npud chooses only the moment.

#ifndef NPUD_DAEMON_APP_RECOVERY_UNIT_H_
#define NPUD_DAEMON_APP_RECOVERY_UNIT_H_

#include <string>

#include "absl/status/statusor.h"

namespace npud::daemon {

// A shell command that calls RequestRecovery, for npud to run in place of the
// operator's.
absl::StatusOr<std::string> RecoveryRequestCommand(const std::string& socket);

// npud's end. Blocks, and returns the command's exit code.
absl::StatusOr<int> RequestRecovery(const std::string& socket);

// The root unit's end, with the connection as standard input.
absl::StatusOr<int> RunRecovery(const std::string& command);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_RECOVERY_UNIT_H_
