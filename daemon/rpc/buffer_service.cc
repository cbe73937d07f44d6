#include "daemon/rpc/buffer_service.h"

#include <utility>

#include "daemon/worker/wire.h"
#include "proto/npud.pb.h"

namespace npud::daemon {
namespace {

constexpr size_t kMaxPacketBytes = 256;
// Answers beyond a full socket buffer. A client that far behind is not reading.
constexpr size_t kMaxBacklog = 1024;

}  // namespace

void BufferService::Serve(UniqueFd connection, const Peer& peer) {
  const Quota::Charge charge = users_.Of(peer.user()).side_connections.Take(1);
  if (charge == nullptr) return;
  const uint64_t id = next_id_++;
  channels_.try_emplace(
      id, loop_, std::move(connection),
      PacketChannel::Options{
          .max_packet_bytes = kMaxPacketBytes,
          .max_backlog = kMaxBacklog,
          .on_packet = [this, id, charge, user = peer.user()](
                           Packet& packet) { OnPacket(id, user, packet); },
          .on_close = [this, id] { channels_.erase(id); }});
}

void BufferService::OnPacket(uint64_t id, const UserId& user,
                             Packet& untrusted) {
  v1::AttachBufferResponse response;
  if (const auto buffer = Attach(user, untrusted); buffer.ok()) {
    response.set_buffer(*buffer);
  } else {
    *response.mutable_error() = wire::ToProto(buffer.status());
  }
  channels_.at(id).Send(response.SerializeAsString());
}

absl::StatusOr<uint64_t> BufferService::Attach(const UserId& user,
                                               Packet& untrusted) const {
  v1::AttachBufferRequest request;
  if (!request.ParseFromString(untrusted.bytes) || !untrusted.fd.valid()) {
    return absl::InvalidArgumentError(
        "send an AttachBufferRequest with one memfd as SCM_RIGHTS");
  }
  Session* session = connections_.FindByToken(user, request.buffer_token());
  if (session == nullptr) {
    return absl::NotFoundError(
        "no open connection has this buffer token; take it from Hello");
  }
  return session->buffers().Attach(untrusted.fd, request.bookkeeping());
}

}  // namespace npud::daemon
