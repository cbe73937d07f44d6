#ifndef NPUD_DAEMON_RPC_RPC_SERVER_H_
#define NPUD_DAEMON_RPC_RPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "daemon/device/monitor.h"
#include "daemon/history/history_service.h"
#include "daemon/rpc/connections.h"
#include "daemon/session/interventions.h"
#include "daemon/telemetry/status.h"

namespace npud::daemon {

// Runs gRPC's server and its thread, with the health and reflection services;
// methods.h has the calls. Until Open(), those that need the device wait.
//
// Only one thread polls, since pollers wake each other for every event. That is
// also why npud serves health itself: gRPC's own service starts more pollers.
// The thread takes the loop's lock for each call. Whatever has more than 64 KiB
// is parsed, copied, serialized and freed by background threads, without that
// lock.
class RpcServer {
 public:
  // What the calls act on. Each must outlive the server.
  struct Parts {
    Connections& connections;
    Monitor& monitor;
    Reporter& reporter;
    HistoryService& history;
    Interventions& interventions;
  };

  // Needs the loop's lock, like all that does not say otherwise.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(EventLoop& loop,
                                                          const Parts& parts);
  // One whose every call ends with `error`.
  static absl::StatusOr<std::unique_ptr<RpcServer>> StartRefusing(
      EventLoop& loop, const absl::Status& error);
  // npud knows who makes a call by the name that gRPC gives its connection,
  // which gRPC does not promise. This tries that out. Call it without the lock.
  virtual absl::Status CheckPeerNames() = 0;

  virtual ~RpcServer() = default;

  // Takes a connection to the gRPC socket, and gives it a session.
  virtual void Serve(UniqueFd connection, const Peer& peer) = 0;
  // The device is open, so the calls that waited for it go on.
  virtual void Open() = 0;
  // In place of Open(): every call, waiting or new, ends with `error`.
  virtual void Refuse(const absl::Status& error) = 0;

  // Sends what has been answered, and ends all calls and threads. Call it
  // without the lock, before destroying this object.
  virtual void Shutdown() = 0;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_RPC_SERVER_H_
