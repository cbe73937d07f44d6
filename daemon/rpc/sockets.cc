#include "daemon/rpc/sockets.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"

namespace npud::daemon {
namespace {

constexpr auto kKeepOwner = static_cast<uid_t>(-1);

absl::StatusOr<std::unique_ptr<Listener>> Open(EventLoop& loop,
                                               const std::string& path,
                                               int type, gid_t group) {
  NPUD_ASSIGN_OR_RETURN(const std::string activated, ActivatedSocketPath());
  if (!activated.empty()) {
    NPUD_ASSIGN_OR_RETURN(UniqueFd socket, ActivatedSocket(path, type));
    return Listener::Adopt(loop, std::move(socket));
  }
  auto listener = Listener::Create(loop, path, type);
  if (listener.ok() && lchown(path.c_str(), kKeepOwner, group) != 0) {
    return ErrnoError(
        errno,
        "cannot give the socket to --socket-group; npud's user must be "
        "a member");
  }
  return listener;
}

absl::Status MakeFolderOf(const std::filesystem::path& socket) {
  const std::filesystem::path folder = socket.parent_path();
  if (folder.empty() || mkdir(folder.c_str(), 0755) == 0 || errno == EEXIST) {
    return absl::OkStatus();
  }
  const int error = errno;
  // Whatever the cause, a missing folder is bad usage, which exits with 2.
  return absl::NotFoundError(ErrnoError(error,
                                        "cannot make the folder of --socket " +
                                            Quoted(socket.native()),
                                        folder)
                                 .message());
}

// Returns -1 if there is none. A null `path` matches any.
int Find(int type, const char* path) {
  const int end = SD_LISTEN_FDS_START + sd_listen_fds(0);
  for (int fd = SD_LISTEN_FDS_START; fd < end; ++fd) {
    if (sd_is_socket_unix(fd, type, /*listening=*/1, path, 0) > 0) return fd;
  }
  return -1;
}

}  // namespace

absl::StatusOr<Sockets> OpenSockets(EventLoop& loop, const std::string& path,
                                    gid_t gid) {
  NPUD_RETURN_IF_ERROR(MakeFolderOf(path));
  const absl::Cleanup restore = [before = umask(0117)] { umask(before); };
  // The gRPC socket comes last, so whoever finds it finds all three.
  Sockets sockets;
  NPUD_ASSIGN_OR_RETURN(sockets.buffers, Open(loop, path + kBufferSocketSuffix,
                                              SOCK_SEQPACKET, gid));
  NPUD_ASSIGN_OR_RETURN(
      sockets.gate, Open(loop, path + kGateSocketSuffix, SOCK_SEQPACKET, gid));
  NPUD_ASSIGN_OR_RETURN(sockets.rpc, Open(loop, path, SOCK_STREAM, gid));
  return sockets;
}

absl::StatusOr<std::string> ActivatedSocketPath() {
  if (sd_listen_fds(0) <= 0) return "";
  sockaddr_un address = {};
  socklen_t size = sizeof(address);
  const int fd = Find(SOCK_STREAM, nullptr);
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sun_path[0] != '/') {
    return absl::FailedPreconditionError(
        "npud.socket needs a ListenStream= with an absolute path");
  }
  return std::string(address.sun_path,
                     strnlen(address.sun_path, sizeof(address.sun_path)));
}

absl::StatusOr<UniqueFd> ActivatedSocket(const std::string& path, int type) {
  const int given = Find(type, path.c_str());
  if (given < 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "npud.socket lacks ",
        type == SOCK_STREAM ? "ListenStream=" : "ListenSequentialPacket=",
        Printable(path)));
  }
  // The original stays open, so that its number never comes to mean another.
  UniqueFd fd(fcntl(given, F_DUPFD_CLOEXEC, 0));
  if (!fd.valid() || fcntl(fd.get(), F_SETFL, O_NONBLOCK) != 0) {
    return ErrnoError(errno, "cannot take over " + Quoted(path));
  }
  return fd;
}

}  // namespace npud::daemon
