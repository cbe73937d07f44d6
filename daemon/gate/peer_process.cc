#include "daemon/gate/peer_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <cerrno>
#include <utility>

namespace npud::gate {
namespace {

// SO_PEERPIDFD and PID_FS_MAGIC, which older headers lack.
constexpr int kPeerPidfd = 77;
constexpr long kPidfsMagic = 0x50494446;

UniqueFd OpenPidfd(int socket, pid_t pid) {
  int pidfd = -1;
  socklen_t size = sizeof(pidfd);
  if (getsockopt(socket, SOL_SOCKET, kPeerPidfd, &pidfd, &size) == 0) {
    return UniqueFd(pidfd);
  }
  if (errno != ENOPROTOOPT || pid == 0) return {};
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

bool HasOwnInode(const UniqueFd& pidfd) {
  struct statfs info;
  return fstatfs(pidfd.get(), &info) == 0 && info.f_type == kPidfsMagic;
}

absl::Status CannotFollow() {
  return absl::UnimplementedError(
      "npud cannot follow this process; use Linux 6.9 or newer, or run it in "
      "npud's pid namespace");
}

}  // namespace

bool PeerProcess::HasExited() const {
  pollfd request = {.fd = pidfd.get(), .events = POLLIN};
  return poll(&request, 1, 0) > 0;
}

absl::StatusOr<PeerProcess> OpenPeerProcess(int socket, const Peer& peer) {
  UniqueFd pidfd = OpenPidfd(socket, peer.pid);
  struct stat info;
  if (!pidfd.valid() || fstat(pidfd.get(), &info) != 0) {
    if (errno == ENOPROTOOPT || errno == ENOSYS) return CannotFollow();
    return absl::ErrnoToStatus(errno, "cannot follow a process");
  }
  if (peer.pid == 0 && !HasOwnInode(pidfd)) return CannotFollow();
  return PeerProcess{.key = {.pid = peer.pid, .inode = info.st_ino},
                     .pidfd = std::move(pidfd)};
}

}  // namespace npud::gate
