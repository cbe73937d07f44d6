#include "common/loop/packet_channel.h"

#include <sys/epoll.h>

#include <cstdint>
#include <utility>

#include "common/os/background.h"

namespace npud {

PacketChannel::PacketChannel(EventLoop& loop, UniqueFd socket, Options options)
    : loop_(loop),
      socket_(std::move(socket)),
      options_(std::make_shared<const Options>(std::move(options))) {
  Watch(/*for_room=*/false);
}

bool PacketChannel::Send(std::string bytes,
                         std::shared_ptr<const UniqueFd> fd) {
  if (options_ == nullptr) return false;
  outbox_.push_back({std::move(bytes), std::move(fd)});
  return Flush();
}

void PacketChannel::Finish() {
  // From here on the peer's sends fail, so it knows what has not arrived.
  shutdown(socket_.get(), SHUT_RDWR);
  Receive(std::numeric_limits<size_t>::max());
}

void PacketChannel::Close() {
  const auto options = std::exchange(options_, nullptr);
  outbox_.clear();
  wake_ = {};
  if (options != nullptr) options->on_close();
}

void PacketChannel::Receive(size_t most) {
  const std::weak_ptr alive = alive_;
  const std::shared_ptr options = options_;
  for (; most > 0 && !alive.expired() && options_ != nullptr; --most) {
    auto packet = ReceivePacket(socket_.get(), options->max_packet_bytes);
    if (!packet.ok()) return Close();
    if (!packet->has_value()) return;
    options->on_packet(**packet);
    CloseQuickly(std::move((*packet)->fd));
  }
}

bool PacketChannel::Flush() {
  absl::StatusOr<bool> sent = true;
  for (; !outbox_.empty(); outbox_.pop_front()) {
    const Outgoing& next = outbox_.front();
    sent = SendPacket(socket_.get(), next.bytes, next.fd ? next.fd->get() : -1);
    if (!sent.value_or(false)) break;
  }
  const bool open = sent.ok() && outbox_.size() <= options_->max_backlog;
  if (!open) {
    // The loop then reads what is left, and finds the end.
    shutdown(socket_.get(), SHUT_RDWR);
    outbox_.clear();
  }
  if (awaiting_room_ == outbox_.empty()) Watch(!outbox_.empty());
  return open;
}

void PacketChannel::Watch(bool for_room) {
  awaiting_room_ = for_room;
  wake_ = {};
  const uint32_t events = for_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
  auto watch = loop_.Watch(socket_.get(), events, [this] {
    if (awaiting_room_) Flush();
    Receive(options_->batch);
  });
  wake_ = watch.ok() ? *std::move(watch) : loop_.Soon([this] { Finish(); });
}

}  // namespace npud
