#ifndef NPUD_DAEMON_GATE_CONNECTION_H_
#define NPUD_DAEMON_GATE_CONNECTION_H_

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "common/gate/protocol.h"
#include "common/os/unique_fd.h"
#include "common/loop/event_loop.h"

namespace npud::daemon {

// npud's end of one connection to the gate's socket. A peer that sends anything
// but whole requests, or does not read its replies, is hung up on.
class GateConnection : public std::enable_shared_from_this<GateConnection> {
 public:
  // Only the size and version of the request have been checked.
  using RequestHandler = std::function<void(GateConnection&, const gate::Request&)>;
  // Called once, after the last request. It may drop the connection.
  using CloseHandler = std::function<void(GateConnection&)>;

  // `socket` must be non-blocking.
  static absl::StatusOr<std::shared_ptr<GateConnection>> Create(
      EventLoop& loop, UniqueFd socket, RequestHandler on_request,
      CloseHandler on_close);

  // Returns false if the peer will never see it. Calls no handler.
  bool Send(const gate::Reply& reply);

  // The last that the peer sent, unchecked. Nothing from an older gate.
  const std::optional<gate::Terms>& terms() const { return terms_; }

  // Handles what the peer has sent so far and closes, all before it returns.
  void Finish();

 private:
  GateConnection(UniqueFd socket, RequestHandler on_request, CloseHandler on_close);

  // Handles at most `limit` packets.
  void Read(int limit);
  void Close();

  const UniqueFd socket_;
  const RequestHandler on_request_;
  const CloseHandler on_close_;
  std::optional<gate::Terms> terms_;
  EventLoop::Handle watch_;
};

// Never blocks. For a socket that is turned away before it is a GateConnection.
bool SendReply(int socket, const gate::Reply& reply);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_CONNECTION_H_
