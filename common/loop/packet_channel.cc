#include "common/loop/packet_channel.h"

#include <sys/epoll.h>

#include <utility>

namespace npud {

PacketChannel::PacketChannel(EventLoop& loop, UniqueFd socket,
                             size_t max_packet_bytes, Handlers handlers)
    : loop_(loop),
      socket_(std::move(socket)),
      max_packet_bytes_(max_packet_bytes),
      handlers_(std::move(handlers)) {
  Watch(/*for_room=*/false);
}

void PacketChannel::Send(std::string bytes,
                         std::shared_ptr<const UniqueFd> fd) {
  if (closed_) return;
  outbox_.push_back({std::move(bytes), std::move(fd)});
  if (!awaiting_room_) Flush();
}

bool PacketChannel::ReceiveOne() {
  auto packet = ReceivePacket(socket_.get(), max_packet_bytes_);
  if (!packet.ok()) Close(packet.status());
  if (!packet.ok() || !packet->has_value()) return false;
  // A copy, because the handler may destroy this object.
  const auto on_packet = handlers_.on_packet;
  on_packet(**std::move(packet));
  return true;
}

void PacketChannel::Flush() {
  for (; !outbox_.empty(); outbox_.pop_front()) {
    const Outgoing& next = outbox_.front();
    const auto sent =
        SendPacket(socket_.get(), next.bytes, next.fd ? next.fd->get() : -1);
    if (!sent.ok()) return Close(sent.status());
    if (!*sent) break;
  }
  if (awaiting_room_ == outbox_.empty()) Watch(!outbox_.empty());
}

void PacketChannel::Watch(bool for_room) {
  awaiting_room_ = for_room;
  wake_ = {};
  const uint32_t events = for_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
  auto watch = loop_.Watch(socket_.get(), events, [this] {
    if (awaiting_room_) Flush();
    ReceiveOne();
  });
  if (!watch.ok()) return Close(watch.status());
  wake_ = *std::move(watch);
}

void PacketChannel::Close(const absl::Status& cause) {
  if (std::exchange(closed_, true)) return;
  outbox_.clear();
  wake_ =
      loop_.Soon([on_close = handlers_.on_close, cause] { on_close(cause); });
}

}  // namespace npud
