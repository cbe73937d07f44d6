#ifndef NPUD_COMMON_LOOP_PACKET_CHANNEL_H_
#define NPUD_COMMON_LOOP_PACKET_CHANNEL_H_

#include <sys/socket.h>

#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <string>

#include "common/loop/event_loop.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"

namespace npud {

// A non-blocking SOCK_SEQPACKET socket to a peer that may never read. All that
// the peer sent is delivered before its end. A handler may destroy the channel.
class PacketChannel {
 public:
  struct Options {
    size_t max_packet_bytes = 0;
    // How many packets may wait for room before the peer is hung up on.
    size_t max_backlog = std::numeric_limits<size_t>::max();
    // How many packets are delivered before others get the loop.
    size_t batch = 1;

    // It may take the packet's descriptor.
    std::function<void(Packet&)> on_packet;
    // The last call: the peer left or broke the rules.
    std::function<void()> on_close;
  };

  PacketChannel(EventLoop& loop, UniqueFd socket, Options options);
  PacketChannel(const PacketChannel&) = delete;
  PacketChannel& operator=(const PacketChannel&) = delete;

  // Queues what the socket has no room for, with the descriptor kept open.
  // Returns false if the peer will never see it. Calls no handler.
  bool Send(std::string bytes, std::shared_ptr<const UniqueFd> fd = nullptr);

  // Lets the peer see a hang-up, while its packets can still be read.
  void EndSending() { shutdown(socket_.get(), SHUT_WR); }

  // Delivers what the peer has sent so far and closes, all before it returns.
  void Finish();

  // Closes at once, and drops what is unread.
  void Close();

 private:
  struct Outgoing {
    std::string bytes;
    std::shared_ptr<const UniqueFd> fd;
  };

  void Receive(size_t most);
  bool Flush();
  void Watch(bool for_room);

  EventLoop& loop_;
  const UniqueFd socket_;
  // Null once it is closed. Receive() shares it, to outlast this object.
  std::shared_ptr<const Options> options_;
  const std::shared_ptr<void> alive_ = std::make_shared<bool>();
  std::deque<Outgoing> outbox_;
  bool awaiting_room_ = false;
  EventLoop::Handle wake_;
};

}  // namespace npud

#endif  // NPUD_COMMON_LOOP_PACKET_CHANNEL_H_
