#ifndef NPUD_COMMON_LOOP_PACKET_CHANNEL_H_
#define NPUD_COMMON_LOOP_PACKET_CHANNEL_H_

#include <sys/socket.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "common/loop/event_loop.h"

namespace npud {

// A non-blocking SOCK_SEQPACKET socket to a peer that may never read.
class PacketChannel {
 public:
  struct Handlers {
    std::function<void(Packet)> on_packet;
    // The last call: the peer left or broke the rules. Never made from Send().
    std::function<void(const absl::Status&)> on_close;
  };

  PacketChannel(EventLoop& loop, UniqueFd socket, size_t max_packet_bytes,
                Handlers handlers);
  PacketChannel(const PacketChannel&) = delete;
  PacketChannel& operator=(const PacketChannel&) = delete;

  // Queues what the socket has no room for, with the descriptor kept open.
  void Send(std::string bytes, std::shared_ptr<const UniqueFd> fd = nullptr);
  // How many packets are so queued.
  size_t backlog() const { return outbox_.size(); }

  // Lets the peer see a hang-up, while its packets can still be read.
  void EndSending() { shutdown(socket_.get(), SHUT_WR); }

  // Delivers one packet if there is one, and says whether there was.
  bool ReceiveOne();

 private:
  struct Outgoing {
    std::string bytes;
    std::shared_ptr<const UniqueFd> fd;
  };

  void Flush();
  void Watch(bool for_room);
  void Close(const absl::Status& cause);

  EventLoop& loop_;
  const UniqueFd socket_;
  const size_t max_packet_bytes_;
  const Handlers handlers_;
  std::deque<Outgoing> outbox_;
  bool awaiting_room_ = false;
  bool closed_ = false;
  EventLoop::Handle wake_;
};

}  // namespace npud

#endif  // NPUD_COMMON_LOOP_PACKET_CHANNEL_H_
