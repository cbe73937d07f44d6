// Finds the process behind a connection, in whatever pid namespace it is.

#ifndef NPUD_DAEMON_GATE_PEER_PROCESS_H_
#define NPUD_DAEMON_GATE_PEER_PROCESS_H_

#include <sys/types.h>

#include <compare>
#include <cstdint>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"

namespace npud::daemon {

// Tells live processes apart. Since Linux 6.9 each has an inode of its own,
// which also serves for those that have no pid in npud's namespace.
struct ProcessKey {
  pid_t pid = 0;
  ino_t inode = 0;

  auto operator<=>(const ProcessKey&) const = default;
};

struct PeerProcess {
  ProcessKey key;
  // In ticks since boot, or 0 if /proc hides it.
  uint64_t start_time = 0;
  // Readable once the process has exited, and so has closed its descriptors.
  UniqueFd pidfd;

  bool HasExited() const;
};

// Fails with kUnimplemented where the kernel cannot follow this peer, and
// otherwise if the peer is gone or npud is out of descriptors.
absl::StatusOr<PeerProcess> OpenPeerProcess(int socket, const Peer& peer);

// Finds a process that an earlier npud knew, unless it is gone, another has its
// pid, or it has none in this namespace.
absl::StatusOr<PeerProcess> ReopenProcess(ProcessKey key, uint64_t start_time);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_PEER_PROCESS_H_
