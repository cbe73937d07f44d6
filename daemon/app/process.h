// npud's own process: its signals and limits, and the command that it wraps.

#ifndef NPUD_DAEMON_APP_PROCESS_H_
#define NPUD_DAEMON_APP_PROCESS_H_

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

class Process {
 public:
  struct Signal {
    int number = 0;
    // The terminal sent it, and so to the command as well.
    bool from_terminal = false;
  };

  // Blocks the signals that npud handles, and raises its limits on descriptors
  // and locked memory as far as it may. Call it before any thread starts.
  // If npud `reloads`, it takes SIGHUP even under nohup. Fails if the limit on
  // descriptors stays too low to serve.
  static absl::StatusOr<Process> Prepare(bool reloads);

  int signal_fd() const { return signals_.get(); }
  std::optional<Signal> ReadSignal() const;
  uint64_t descriptor_limit() const { return descriptors_.rlim_max; }

  // Starts `command` with NPUD_SOCKET set, and with the signal mask and the
  // descriptor limit that npud itself was given.
  absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& command,
                              const std::string& socket) const;

 private:
  Process() = default;

  UniqueFd signals_;
  sigset_t mask_;
  rlimit descriptors_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_PROCESS_H_
