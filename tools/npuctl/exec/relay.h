#ifndef NPUD_TOOLS_NPUCTL_EXEC_RELAY_H_
#define NPUD_TOOLS_NPUCTL_EXEC_RELAY_H_

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/os/process.h"
#include "common/os/unique_fd.h"

namespace npud::npuctl {

// For when npuctl stays as a command's parent: passes on the signals that were
// meant for the command.
class Relay {
 public:
  // Blocks those signals. Call it before any thread starts.
  static absl::StatusOr<Relay> Create();

  // The mask that the command must start with.
  const sigset_t& first_mask() const { return first_mask_; }

  // Returns how `child` ended, or nothing after a signal, after `timeout`, or
  // once `other_fd`, which may be negative, is readable.
  std::optional<Exit> Wait(pid_t child, absl::Duration timeout,
                           int other_fd = -1) const;

 private:
  Relay() = default;

  sigset_t first_mask_;
  UniqueFd signals_;
};

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_EXEC_RELAY_H_
