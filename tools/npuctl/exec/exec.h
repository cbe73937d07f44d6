// `npuctl exec`: runs an unchanged command under the gate.

#ifndef NPUD_TOOLS_NPUCTL_EXEC_EXEC_H_
#define NPUD_TOOLS_NPUCTL_EXEC_EXEC_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace npud {

struct ExecOptions {
  std::vector<std::string> command;
  std::optional<int> contexts;  // --contexts
  bool exclusive = false;       // --exclusive
  std::string timeout;          // --timeout, as typed
  std::string idle_after;       // --idle-after, as typed
  std::string max_hold;         // --max-hold, as typed
  std::optional<int> priority;  // --priority
  std::string power_mode;       // --power-mode: its name
  std::string label;            // --label
  std::string require;          // --require: a generation's name
  bool probe = false;           // As gate::Terms::probe.
};

// Replaces this process with the command, so nothing has to be relayed to it or
// from it. Returns only on failure, with the exit code. With --max-hold, the
// command is a child instead, and this returns its exit code.
int Exec(const ExecOptions& options);

// Makes this process a command, whose children are gated.
absl::Status PrepareGate(const ExecOptions& options);
// Also waits for any reservation, which then lasts as long as this process.
// Returns an exit code, having said why if it is not 0.
int PrepareCommand(const ExecOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_EXEC_EXEC_H_
