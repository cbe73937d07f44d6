#include "daemon/gate/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <bit>
#include <cerrno>
#include <limits>
#include <utility>

#include "common/base/status_macros.h"

namespace npud::daemon {
namespace {

// Others get the loop between batches.
constexpr int kBatch = 16;

}  // namespace

bool SendReply(int socket, const gate::Reply& reply) {
  return send(socket, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

GateConnection::GateConnection(UniqueFd socket, RequestHandler on_request,
                       CloseHandler on_close)
    : socket_(std::move(socket)),
      on_request_(std::move(on_request)),
      on_close_(std::move(on_close)) {}

absl::StatusOr<std::shared_ptr<GateConnection>> GateConnection::Create(
    EventLoop& loop, UniqueFd socket, RequestHandler on_request,
    CloseHandler on_close) {
  std::shared_ptr<GateConnection> connection(new GateConnection(
      std::move(socket), std::move(on_request), std::move(on_close)));
  NPUD_ASSIGN_OR_RETURN(
      connection->watch_,
      loop.Watch(connection->socket_.get(), EPOLLIN,
                 [self = connection.get()] { self->Read(kBatch); }));
  return connection;
}

bool GateConnection::Send(const gate::Reply& reply) {
  if (SendReply(socket_.get(), reply)) return true;
  // The loop then reads what is left, and finds the end.
  shutdown(socket_.get(), SHUT_RDWR);
  return false;
}

void GateConnection::Finish() {
  // From here on the peer's sends fail, so none is lost preserved.
  shutdown(socket_.get(), SHUT_RDWR);
  Read(std::numeric_limits<int>::max());
}

void GateConnection::Read(int limit) {
  const auto keep_alive = shared_from_this();
  for (; limit > 0; --limit) {
    gate::Request untrusted;
    // With no room for them, the kernel closes any descriptors that come along.
    const ssize_t size = recv(socket_.get(), &untrusted, sizeof(untrusted),
                              MSG_DONTWAIT | MSG_TRUNC);
    if (size < 0 && errno == EAGAIN) return;
    // A peer that left a reply unread causes this, ahead of its last packets.
    if (size < 0 && (errno == ECONNRESET || errno == EINTR)) continue;
    if (untrusted.version != gate::kVersion) {
      SendReply(socket_.get(), {.type = gate::Reply::Type::kFailed});
      return Close();
    }
    if (size != sizeof(untrusted)) return Close();
    if (untrusted.type == gate::Request::Type::kTerms) {
      terms_ = std::bit_cast<gate::Terms>(untrusted);
    } else {
      on_request_(*this, untrusted);
    }
  }
}

void GateConnection::Close() {
  watch_ = {};
  on_close_(*this);
}

}  // namespace npud::daemon
