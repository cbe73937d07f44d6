// Runs the user's command on a simulated device.

#ifndef NPUD_TOOLS_NPUSIM_LAUNCHER_CHILD_H_
#define NPUD_TOOLS_NPUSIM_LAUNCHER_CHILD_H_

#include "absl/status/statusor.h"
#include "tools/npusim/launcher/state_folder.h"

namespace npud::sim {

// Sets this process's environment so that whatever it starts sees `machine`.
absl::Status Preload(const Machine& machine);

// Becomes `command`, a null-terminated list, or exits as a shell would.
[[noreturn]] void Become(char** command);

// Runs `command` as a child that gets this process's signals and dies with it.
// Returns its wait status.
absl::StatusOr<int> Supervise(char** command);

// Ends this process as the one with that wait status ended.
[[noreturn]] void ExitLike(int wait_status);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_LAUNCHER_CHILD_H_
