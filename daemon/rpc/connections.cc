#include "daemon/rpc/connections.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/os/errors.h"

namespace npud::daemon {
namespace {

// Larger numbers would make the descriptor table, which each spawn copies, big.
constexpr uint64_t kNumbersInRotation = 4096;

}  // namespace

Connections::~Connections() {
  while (!by_peer_.empty()) Remove(by_peer_.begin()->first);
}

absl::StatusOr<UniqueFd> Connections::Add(UniqueFd socket, const Peer& peer) {
  auto connection = std::make_shared<Connection>();
  UserQuotas quotas = environment_.users.Of(peer.user());
  connection->charge = quotas.connections.Take(1);
  if (connection->charge != nullptr) {
    connection->session = std::make_unique<Session>(environment_, peer);
  } else {
    connection->refusal = absl::ResourceExhaustedError(
        absl::StrCat("uid ", peer.uid, " has ", quotas.connections.limit(),
                     " connections already; close some, or raise npud's "
                     "--user-connections or its limit on open files"));
    connection->charge = quotas.side_connections.Take(1);
    if (connection->charge == nullptr) return connection->refusal;
  }

  // A call from a closed connection must not be credited to the next one of
  // that number. gRPC 1.51 keeps the number until its last call ends; against a
  // version that does not, numbers are taken in rotation.
  UniqueFd for_grpc(fcntl(socket.get(), F_DUPFD_CLOEXEC, next_fd_));
  if (!for_grpc.valid())
    for_grpc.Reset(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  connection->token.resize(16);
  if (!for_grpc.valid() ||
      getrandom(connection->token.data(), connection->token.size(), 0) < 0) {
    return ErrnoError(errno, "cannot take a connection");
  }
  next_fd_ = (for_grpc.get() + 1) %
             std::min(kNumbersInRotation, environment_.limits.descriptors);

  const std::string name = absl::StrCat("fd:", for_grpc.get());
  Remove(name);
  // gRPC reports no disconnect, so npud watches its own copy of the socket.
  connection->socket = std::move(socket);
  NPUD_ASSIGN_OR_RETURN(
      connection->hang_up,
      environment_.machine.loop.Watch(connection->socket.get(), EPOLLRDHUP,
                                      [this, name] { Remove(name); }));
  by_peer_[name] = std::move(connection);
  return for_grpc;
}

void Connections::Remove(const std::string& grpc_peer) {
  const auto node = by_peer_.extract(grpc_peer);
  if (node.empty()) return;
  // Calls may keep the struct.
  Connection& connection = *node.mapped();
  connection.hang_up = {};
  connection.socket.Reset();
  connection.session = nullptr;
  connection.charge = nullptr;
}

std::shared_ptr<Connections::Connection> Connections::FindByPeer(
    const std::string& grpc_peer) const {
  const auto it = by_peer_.find(grpc_peer);
  return it == by_peer_.end() ? nullptr : it->second;
}

Session* Connections::FindByToken(const UserId& user,
                                  const std::string& untrusted_token) const {
  for (const auto& [name, connection] : by_peer_) {
    Session* session = connection->session.get();
    if (session != nullptr && session->user() == user &&
        connection->token == untrusted_token) {
      return session;
    }
  }
  return nullptr;
}

void Connections::ForEach(absl::FunctionRef<void(Session&)> visit) const {
  for (const auto& [name, connection] : by_peer_) {
    if (connection->session != nullptr) visit(*connection->session);
  }
}

}  // namespace npud::daemon
