#include "common/os/unix_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/stopping_file.h"

namespace npud {
namespace {

absl::StatusOr<sockaddr_un> Address(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the socket path ", Quoted(path), " has ", path.size(),
        " bytes; choose one of 1 to ", sizeof(address.sun_path) - 1));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

absl::StatusOr<UniqueFd> NewSocket(int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return ErrnoError(errno, "cannot create a socket");
  return fd;
}

// Returns 0 or the errno.
int Connect(const UniqueFd& fd, const sockaddr_un& address) {
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  return TEMP_FAILURE_RETRY(connect(fd.get(), generic, sizeof(address))) == 0
             ? 0
             : errno;
}

absl::Status RemoveStaleSocket(const sockaddr_un& address, int type) {
  const char* path = address.sun_path;
  struct stat info;
  if (lstat(path, &info) != 0) return absl::OkStatus();
  if (!S_ISSOCK(info.st_mode)) {
    return absl::AlreadyExistsError(absl::StrCat(
        Quoted(path), " exists and is not a socket; choose another path"));
  }
  NPUD_ASSIGN_OR_RETURN(const UniqueFd probe, NewSocket(type | SOCK_NONBLOCK));
  if (Connect(probe, address) != ECONNREFUSED) {
    return absl::AlreadyExistsError(absl::StrCat(
        "another program serves ", Quoted(path), "; choose another path"));
  }
  if (unlink(path) == 0 || errno == ENOENT) return absl::OkStatus();
  const int error = errno;
  return ErrnoError(error, "cannot replace the old socket " + Quoted(path),
                    path);
}

}  // namespace

absl::StatusOr<UniqueFd> ListenUnix(const std::string& path, int type) {
  NPUD_ASSIGN_OR_RETURN(const sockaddr_un address, Address(path));
  NPUD_RETURN_IF_ERROR(RemoveStaleSocket(address, type));
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, NewSocket(type | SOCK_NONBLOCK));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (bind(fd.get(), generic, sizeof(address)) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    const int error = errno;
    return ErrnoError(error, "cannot listen on " + Quoted(path), path);
  }
  return fd;
}

absl::StatusOr<UniqueFd> ConnectToDaemon(const std::string& path, int type) {
  NPUD_ASSIGN_OR_RETURN(const sockaddr_un address, Address(path));
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, NewSocket(type));
  const int error = Connect(fd, address);
  if (error == 0) return fd;
  if (error == EACCES || error == EPERM) {
    return absl::PermissionDeniedError(
        absl::StrCat("this user may not use npud at ", Quoted(path),
                     "; join the group that owns that socket"));
  }
  return absl::UnavailableError(absl::StrCat(
      "no npud at ", Quoted(path), " (", std::strerror(error), "); ",
      IsStopping(path) ? kStopping
                       : absl::StrCat("start npud, or set ", kSocketVariable,
                                      " to its socket")));
}

std::string DaemonSocketPath() {
  const char* path = std::getenv(kSocketVariable);
  return path != nullptr && *path != '\0' ? path : kDefaultSocket;
}

absl::StatusOr<Peer> GetPeer(int socket) {
  ucred credentials;
  socklen_t size = sizeof(credentials);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot identify the peer");
  }
  Peer peer = {credentials.uid, credentials.pid, {credentials.gid}};
  // The first call only reports the size.
  size = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> others(size / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, others.data(), &size) ==
      0) {
    peer.groups.insert(peer.groups.end(), others.begin(), others.end());
  }
  return peer;
}

UniqueFd GetPeerPidfd(int socket) {
  // SO_PEERPIDFD, which older headers lack.
  constexpr int kPeerPidfd = 77;
  int pidfd = -1;
  socklen_t size = sizeof(pidfd);
  getsockopt(socket, SOL_SOCKET, kPeerPidfd, &pidfd, &size);
  return UniqueFd(pidfd);
}

absl::StatusOr<bool> SendPacket(int socket, std::string_view bytes, int fd) {
  iovec data = {const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {};
  if (fd >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(fd));
    std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0) {
    return true;
  }
  if (errno == EAGAIN) return false;
  return absl::ErrnoToStatus(errno, "cannot send");
}

absl::StatusOr<std::optional<Packet>> ReceivePacket(int socket, size_t limit) {
  // Reused, because clearing `limit` bytes for each packet would dominate.
  thread_local std::string scratch;
  if (scratch.size() < limit) scratch.resize(limit);
  iovec data = {scratch.data(), limit};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  // CMSG_LEN leaves room for exactly one; the kernel closes any others.
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control,
                    .msg_controllen = CMSG_LEN(sizeof(int))};
  ssize_t count = 0;
  // A peer that left packets unread causes a reset, ahead of its own last ones.
  do {
    count = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  } while (count < 0 && (errno == EINTR || errno == ECONNRESET));
  if (count < 0) {
    if (errno == EAGAIN) return std::nullopt;
    return absl::ErrnoToStatus(errno, "cannot receive");
  }
  Packet packet = {.bytes = scratch.substr(0, count)};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
      header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    int fd;
    std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    packet.fd.Reset(fd);
  }
  if (count == 0) return absl::UnavailableError("the peer closed its socket");
  if ((message.msg_flags & MSG_TRUNC) != 0) {
    return absl::InvalidArgumentError("a packet is too long");
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    return absl::ResourceExhaustedError(
        "a packet has several descriptors, or none is free to receive it");
  }
  return packet;
}

}  // namespace npud
