#ifndef NPUD_DAEMON_RPC_BUFFER_SERVICE_H_
#define NPUD_DAEMON_RPC_BUFFER_SERVICE_H_

#include <cstdint>
#include <map>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/loop/packet_channel.h"
#include "common/os/unix_socket.h"
#include "daemon/rpc/connections.h"
#include "daemon/session/quotas.h"

namespace npud::daemon {

// Serves the socket on which clients attach their memfds.
class BufferService {
 public:
  BufferService(EventLoop& loop, const Connections& connections, Users& users)
      : loop_(loop), connections_(connections), users_(users) {}

  void Serve(UniqueFd connection, const Peer& peer);

 private:
  void OnPacket(uint64_t channel, const UserId& user, Packet& untrusted);
  absl::StatusOr<uint64_t> Attach(const UserId& user, Packet& untrusted) const;

  EventLoop& loop_;
  const Connections& connections_;
  Users& users_;
  uint64_t next_id_ = 0;
  std::map<uint64_t, PacketChannel> channels_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_BUFFER_SERVICE_H_
