#ifndef NPUD_DAEMON_SERVER_RPC_SERVER_H_
#define NPUD_DAEMON_SERVER_RPC_SERVER_H_

#include <sys/types.h>

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "daemon/loop/event_loop.h"
#include "daemon/monitor/monitor.h"
#include "daemon/server/connections.h"
#include "proto/status.pb.h"

namespace npud {

// Translates between gRPC and sessions, and serves gRPC's health and reflection
// services. Until Open(), calls other than GetStatus wait.
class RpcServer {
 public:
  struct Reports {
    std::function<v1::Device()> device;
    std::function<v1::DaemonStatus(uid_t viewer)> status;
  };

  // Needs the loop's lock, like all but Shutdown().
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      EventLoop& loop, Connections& connections, Monitor& monitor,
      Reports reports);
  virtual ~RpcServer() = default;

  virtual void Serve(UniqueFd connection, const Peer& peer) = 0;
  virtual void Open() = 0;

  // Sends what has been answered, and ends all calls and threads. Call it
  // without the lock, before destroying this object.
  virtual void Shutdown() = 0;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_RPC_SERVER_H_
