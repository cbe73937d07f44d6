#include "common/loop/listener.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>

#include "common/base/status_macros.h"
#include "common/os/container.h"
#include "common/os/errors.h"

namespace npud {
namespace {

// Older kernels cannot tell.
bool HasExited(int connection) {
  const UniqueFd pidfd = GetPeerPidfd(connection);
  if (!pidfd.valid()) return errno != ENOPROTOOPT;
  pollfd request = {.fd = pidfd.get(), .events = POLLIN};
  return poll(&request, 1, 0) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Create(
    EventLoop& loop, const std::string& path, int type) {
  NPUD_ASSIGN_OR_RETURN(UniqueFd socket, ListenUnix(path, type));
  return std::unique_ptr<Listener>(new Listener(loop, path, std::move(socket)));
}

Listener::~Listener() {
  if (!path_.empty()) unlink(path_.c_str());
}

void Listener::Accept(Handler handler) {
  handler_ = std::move(handler);
  Resume();
}

void Listener::Resume() {
  auto watch = loop_.Watch(socket_.get(), EPOLLIN, [this] { OnReadable(); });
  if (!watch.ok()) return Pause(watch.status());
  wake_ = *std::move(watch);
}

// Out of descriptors, the socket stays readable; clients wait in its backlog.
void Listener::Pause(const absl::Status& cause) {
  spdlog::warn("{}; trying again shortly", std::string(cause.message()));
  wake_ = loop_.After(absl::Milliseconds(500), [this] { Resume(); });
}

void Listener::OnReadable() {
  UniqueFd connection(
      accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!connection.valid()) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    return Pause(ErrnoError(errno, "cannot accept a connection"));
  }
  // Over TCP the kernel names nobody, which is no error.
  if (auto peer = GetPeer(connection.get()); peer.ok()) {
    Whereabouts place = Locate(peer->pid);
    // Its pid may be another's by now.
    if (HasExited(connection.get())) place = Locate(0);
    peer->container = std::move(place.container);
    peer->confined = place.confined;
    handler_(std::move(connection), *peer);
  }
}

}  // namespace npud
