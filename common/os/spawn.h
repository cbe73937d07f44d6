// Starts child processes.

#ifndef NPUD_COMMON_OS_SPAWN_H_
#define NPUD_COMMON_OS_SPAWN_H_

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace npud {

// The child inherits whatever these leave open.
struct SpawnOptions {
  // In `descriptors`, stands for /dev/null.
  static constexpr int kNull = -1;

  // The file to run, if that is not the first argument.
  std::string program;
  // Variables to add or replace.
  std::map<std::string, std::string> environment;
  // For a descriptor of the child's, the one of ours that it copies. They are
  // set in rising order, so none of ours may be a key that comes earlier.
  std::map<int, int> descriptors;
  // Closes all above both standard error and the last of `descriptors`.
  bool close_others = false;
  std::string directory;
  std::optional<sigset_t> blocked_signals;
  // Makes the child the leader of a new process group.
  bool own_group = false;
};

// Starts a child that the caller must reap. A program without a "/" is looked
// for in PATH. An error names the program, and is kNotFound if there is none.
// REQUIRES: `arguments` is not empty.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> arguments,
                            const SpawnOptions& options = {});

}  // namespace npud

#endif  // NPUD_COMMON_OS_SPAWN_H_
