// `npuctl exec`: runs an unchanged command under the gate.

#ifndef NPUD_TOOLS_NPUCTL_EXEC_H_
#define NPUD_TOOLS_NPUCTL_EXEC_H_

#include <optional>
#include <string>
#include <vector>

namespace npud {

struct ExecOptions {
  std::vector<std::string> command;
  std::optional<int> contexts;  // --contexts
  bool exclusive = false;       // --exclusive
  std::string timeout;          // --timeout, as typed
  std::string label;            // --label
  std::string require;          // --require: a generation's name
};

// Replaces this process with the command, so nothing has to be relayed to it or
// from it. Returns only on failure, with the exit code.
int Exec(const ExecOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_EXEC_H_
