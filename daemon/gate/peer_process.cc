#include "daemon/gate/peer_process.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <cerrno>
#include <utility>

#include "common/os/errors.h"
#include "common/os/process.h"

namespace npud::daemon {
namespace {

// PID_FS_MAGIC, which older headers lack.
constexpr long kPidfsMagic = 0x50494446;

UniqueFd OpenPidfd(int socket, pid_t pid) {
  if (UniqueFd pidfd = GetPeerPidfd(socket); pidfd.valid()) return pidfd;
  if (errno != ENOPROTOOPT || pid == 0) return {};
  return UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
}

bool HasOwnInode(const UniqueFd& pidfd) {
  struct statfs info;
  return fstatfs(pidfd.get(), &info) == 0 && info.f_type == kPidfsMagic;
}

uint64_t StartTime(pid_t pid) {
  return ReadProcessStat(pid).value_or(ProcessStat()).start_time;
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
    return ErrnoError(errno, "cannot follow a process");
  }
  if (peer.pid == 0 && !HasOwnInode(pidfd)) return CannotFollow();
  return PeerProcess{.key = {.pid = peer.pid, .inode = info.st_ino},
                     .start_time = StartTime(peer.pid),
                     .pidfd = std::move(pidfd)};
}

absl::StatusOr<PeerProcess> ReopenProcess(ProcessKey key, uint64_t start_time) {
  PeerProcess process = {
      .key = key,
      .start_time = start_time,
      .pidfd = UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, key.pid, 0)))};
  struct stat info;
  if (process.pidfd.valid() && fstat(process.pidfd.get(), &info) == 0 &&
      info.st_ino == key.inode && !process.HasExited()) {
    const uint64_t now = StartTime(key.pid);
    const bool known = now != 0 && start_time != 0;
    if (known ? now == start_time : HasOwnInode(process.pidfd)) return process;
  }
  return absl::NotFoundError("the process is gone");
}

}  // namespace npud::daemon
