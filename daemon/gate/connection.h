#ifndef NPUD_DAEMON_GATE_CONNECTION_H_
#define NPUD_DAEMON_GATE_CONNECTION_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/gate/protocol.h"
#include "common/loop/event_loop.h"
#include "common/loop/packet_channel.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

// npud's end of one connection to the gate's socket. A peer that sends anything
// but whole requests, or does not read its replies, is hung up on.
class GateConnection : public std::enable_shared_from_this<GateConnection> {
 public:
  // Only the size and version of the request have been checked.
  using RequestHandler =
      std::function<void(GateConnection&, const gate::Request&)>;
  // Called once, after the last request. It may destroy the connection.
  using CloseHandler = std::function<void(GateConnection&)>;

  // `socket` must be non-blocking.
  GateConnection(EventLoop& loop, UniqueFd socket, RequestHandler on_request,
                 CloseHandler on_close);

  // As in PacketChannel.
  bool Send(const gate::Reply& reply);
  void Finish() { channel_.Finish(); }

  // The last that the peer sent, unchecked. Nothing from an older gate.
  const std::optional<gate::Terms>& terms() const { return terms_; }

 private:
  void OnPacket(const std::string& untrusted, const RequestHandler& on_request);

  std::optional<gate::Terms> terms_;
  PacketChannel channel_;
};

// Answers a socket that does not become a GateConnection, and closes it.
void TurnAway(UniqueFd socket, const gate::Reply& reply);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_CONNECTION_H_
