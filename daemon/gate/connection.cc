#include "daemon/gate/connection.h"

#include <bit>
#include <string>
#include <utility>

#include "common/os/unix_socket.h"

namespace npud::daemon {
namespace {

std::string BytesOf(const gate::Reply& reply) {
  return {reinterpret_cast<const char*>(&reply), sizeof(reply)};
}

}  // namespace

GateConnection::GateConnection(EventLoop& loop, UniqueFd socket,
                               RequestHandler on_request, CloseHandler on_close)
    : channel_(loop, std::move(socket),
               {// Another version's request may be longer, and gets an answer.
                .max_packet_bytes = 64 << 10,
                .max_backlog = 0,
                .batch = 16,
                .on_packet =
                    [this, on_request = std::move(on_request)](Packet& packet) {
                      OnPacket(packet.bytes, on_request);
                    },
                .on_close = [this, on_close = std::move(
                                       on_close)] { on_close(*this); }}) {}

bool GateConnection::Send(const gate::Reply& reply) {
  return channel_.Send(BytesOf(reply));
}

void GateConnection::OnPacket(const std::string& untrusted,
                              const RequestHandler& on_request) {
  gate::Request request;
  untrusted.copy(reinterpret_cast<char*>(&request), sizeof(request));
  if (request.version != gate::kVersion) {
    Send({.type = gate::Reply::Type::kFailed});
    return channel_.Close();
  }
  if (untrusted.size() != sizeof(request)) return channel_.Close();
  if (request.type != gate::Request::Type::kTerms)
    return on_request(*this, request);
  terms_ = std::bit_cast<gate::Terms>(request);
}

void TurnAway(UniqueFd socket, const gate::Reply& reply) {
  SendPacket(socket.get(), BytesOf(reply)).IgnoreError();
}

}  // namespace npud::daemon
