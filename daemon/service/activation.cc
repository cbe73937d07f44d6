#include "daemon/service/activation.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud {
namespace {

// Returns -1 if there is none. A null `path` matches any.
int Find(int type, const char* path) {
  const int end = SD_LISTEN_FDS_START + sd_listen_fds(0);
  for (int fd = SD_LISTEN_FDS_START; fd < end; ++fd) {
    if (sd_is_socket_unix(fd, type, /*listening=*/1, path, 0) > 0) return fd;
  }
  return -1;
}

}  // namespace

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
    return absl::ErrnoToStatus(errno, "cannot take over " + Quoted(path));
  }
  return fd;
}

}  // namespace npud
