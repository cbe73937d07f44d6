// Unix sockets named by a path, and packets that carry a descriptor. Every
// descriptor is close-on-exec, and no call raises SIGPIPE or fails with EINTR.

#ifndef NPUD_COMMON_OS_UNIX_SOCKET_H_
#define NPUD_COMMON_OS_UNIX_SOCKET_H_

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/user_id.h"
#include "common/os/unique_fd.h"

namespace npud {

// `type` is SOCK_STREAM or SOCK_SEQPACKET. A socket file that nobody listens on
// is replaced; a live socket or any other file is an error. Never blocks on
// accept.
absl::StatusOr<UniqueFd> ListenUnix(const std::string& path, int type);

// Connects to one of npud's sockets. Fails with kUnavailable if no npud is
// there and kPermissionDenied if this user may not use it, saying what to do.
absl::StatusOr<UniqueFd> ConnectToDaemon(const std::string& path, int type);

// $NPUD_SOCKET, or the system service's socket.
std::string DaemonSocketPath();

// Who connected, according to the kernel.
struct Peer {
  uid_t uid = 0;
  pid_t pid = 0;
  // The primary group, and then the others.
  std::vector<gid_t> groups;
  // As in Whereabouts. GetPeer leaves them to whoever needs them.
  std::string container;
  bool confined = false;

  UserId user() const { return {uid, container}; }
};
absl::StatusOr<Peer> GetPeer(int socket);

// A pidfd of the process that connected. Sets errno, to ENOPROTOOPT before
// Linux 6.5.
UniqueFd GetPeerPidfd(int socket);

struct Packet {
  std::string bytes;
  UniqueFd fd;
};

// Sends `bytes`, which must not be empty, and `fd` unless it is negative.
// Returns false if a non-blocking socket is full.
absl::StatusOr<bool> SendPacket(int socket, std::string_view bytes,
                                int fd = -1);

// Returns nothing if a non-blocking socket is empty. Fails with kUnavailable at
// the end of the stream, and otherwise for a packet of more than `limit` bytes
// or more than one descriptor.
absl::StatusOr<std::optional<Packet>> ReceivePacket(int socket, size_t limit);

}  // namespace npud

#endif  // NPUD_COMMON_OS_UNIX_SOCKET_H_
