#ifndef NPUD_DAEMON_RPC_CONNECTIONS_H_
#define NPUD_DAEMON_RPC_CONNECTIONS_H_

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "daemon/session/session.h"

namespace npud::daemon {

// Gives each gRPC connection a session, with the kernel's word for who made it,
// and ends that session when the connection ends.
//
// gRPC cannot read peer credentials, so npud accepts connections itself. It
// knows a call's connection by gRPC's name for it, "fd:N", and checks at start
// that this still works.
class Connections {
 public:
  struct Connection {
    // Null once it has ended, or if it was refused.
    std::unique_ptr<Session> session;
    // What its calls get while it has no session.
    absl::Status refusal = absl::UnavailableError("the connection closed");
    Quota::Charge charge;
    // A secret that ties the buffer socket to this connection.
    std::string token;
    UniqueFd socket;
    EventLoop::Handle hang_up;
  };

  explicit Connections(SessionEnvironment& environment)
      : environment_(environment) {}
  ~Connections();

  // Returns the descriptor for gRPC, whose calls then come from peer "fd:N".
  absl::StatusOr<UniqueFd> Add(UniqueFd socket, const Peer& peer);

  // Null if that connection has ended.
  std::shared_ptr<Connection> FindByPeer(const std::string& grpc_peer) const;
  // Null unless a connection of `user` has that token.
  Session* FindByToken(const UserId& user,
                       const std::string& untrusted_token) const;

  void ForEach(absl::FunctionRef<void(Session&)> visit) const;
  size_t size() const { return by_peer_.size(); }

 private:
  void Remove(const std::string& grpc_peer);

  SessionEnvironment& environment_;
  int next_fd_ = 0;
  std::map<std::string, std::shared_ptr<Connection>> by_peer_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_CONNECTIONS_H_
