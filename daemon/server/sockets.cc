#include "daemon/server/sockets.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "daemon/service/activation.h"

namespace npud {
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
  if (absl::IsPermissionDenied(listener.status()) ||
      absl::IsNotFound(listener.status())) {
    return absl::Status(listener.status().code(),
                        absl::StrCat(listener.status().message(),
                                     "; pass --socket with a path that this "
                                     "user can write"));
  }
  if (listener.ok() && lchown(path.c_str(), kKeepOwner, group) != 0) {
    return absl::ErrnoToStatus(
        errno,
        "cannot give the socket to --socket-group; npud's user must be "
        "a member");
  }
  return listener;
}

}  // namespace

absl::StatusOr<Sockets> OpenSockets(EventLoop& loop, const std::string& path,
                                    gid_t gid) {
  // If this fails, listening says why.
  mkdir(std::filesystem::path(path).parent_path().c_str(), 0755);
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

}  // namespace npud
