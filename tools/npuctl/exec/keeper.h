// A command's keeper: a process of the same user that ends the command when
// npud says so, which npud may not do itself. It also shows npud's notices.

#ifndef NPUD_TOOLS_NPUCTL_EXEC_KEEPER_H_
#define NPUD_TOOLS_NPUCTL_EXEC_KEEPER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace npud::npuctl {

// Runs `command`, which returns an exit code or does not return, in a child,
// and is the keeper of `scope` meanwhile. Returns npud's exit code if the
// command had to be ended, and otherwise ends as the child did.
int KeepChild(uint64_t scope, absl::FunctionRef<int()> command);

// Starts a keeper for this process, which can then become the command. Neither
// wait() nor a signal to the process group finds the keeper. It ends with this
// process. REQUIRES: there is no other thread.
absl::Status StartKeeper(uint64_t scope);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_EXEC_KEEPER_H_
