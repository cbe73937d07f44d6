#include "client/gate/link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "common/base/endpoints.h"

namespace npud::gate {
namespace {

// Never a standard stream, which a program may write to after closing it.
int NewSocket() {
  const int fd =
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  const long moved = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  CloseOwn(fd);
  return static_cast<int>(moved);
}

}  // namespace

bool Link::IsOpen() {
  if (fd_ >= 0 && Inode::Of(fd_) != inode_) fd_ = -1;
  return fd_ >= 0;
}

int Link::Open() {
  if (IsOpen()) return 0;
  const std::string_view path = GetText(settings_.socket);
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() + sizeof(kGateSocketSuffix) > sizeof(address.sun_path)) {
    return ENAMETOOLONG;
  }
  std::ranges::copy(kGateSocketSuffix,
                    std::ranges::copy(path, address.sun_path).out);
  fd_ = NewSocket();
  if (fd_ < 0) return errno;
  inode_ = Inode::Of(fd_);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (connect(fd_, generic, sizeof(address)) == 0) return 0;
  const int error = errno;
  // Otherwise the number has been taken from under the gate already.
  if (error == EBADF || error == ENOTSOCK) fd_ = -1;
  Close();
  return error;
}

void Link::Close() {
  if (IsOpen()) CloseOwn(fd_);
  fd_ = -1;
}

bool Link::Send(const Request& request) {
  return IsOpen() &&
         send(fd_, &request, sizeof(request), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

bool Link::Tell(Request::Type type, uint64_t id, int64_t count) {
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (Open() == 0 && Send({.type = type, .id = id, .count = count})) {
      return true;
    }
    Close();
  }
  return false;
}

Link::Received Link::Receive(Reply& reply) {
  ssize_t size = 0;
  // A reset is reported ahead of the last packets.
  do {
    if (!IsOpen()) return Received::kClosed;
    size = recv(fd_, &reply, sizeof(reply), MSG_DONTWAIT | MSG_TRUNC);
  } while (size < 0 && (errno == ECONNRESET || errno == EINTR));
  if (size < 0 && errno == EAGAIN) return Received::kNothing;
  if (size <= 0) return Received::kClosed;
  return size == sizeof(reply) && reply.version == kVersion
             ? Received::kReply
             : Received::kOtherVersion;
}

}  // namespace npud::gate
