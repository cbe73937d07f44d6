// npud's end of the gate: turns the packets of common/gate/protocol.h into the
// core's events, and frees what a process held once it has exited.

#ifndef NPUD_DAEMON_GATE_GATE_SERVICE_H_
#define NPUD_DAEMON_GATE_GATE_SERVICE_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/generation.h"
#include "common/gate/protocol.h"
#include "common/loop/event_loop.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/environment.h"
#include "daemon/gate/gated_contexts.h"
#include "daemon/gate/peer_process.h"
#include "daemon/gate/reservations.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

struct GateOptions {
  // npud's socket, beside which grants are recorded. Empty records nothing.
  std::string socket;
  // For one user, over all its processes. Those that hold a slot may pass it.
  uint64_t user_connections = 1024;
};

// Needs the loop's lock throughout, and must not outlive what it is given.
class GateService {
 public:
  // Takes over the last npud's grants. The arbiter must have its watcher and
  // not yet be serving, and the gate's socket must be listening.
  GateService(EventLoop& loop, Arbiter& arbiter, EventLog& events,
              PowerSwitch& power, Generation generation,
              const GateOptions& options = {});
  GateService(const GateService&) = delete;
  GateService& operator=(const GateService&) = delete;

  // The driver's limit on contexts, which may be above the budget.
  void set_device_limit(int limit) { environment_.device_limit = limit; }

  // Takes a non-blocking connection to the gate's socket.
  void Serve(UniqueFd connection, const Peer& peer);

 private:
  // Known while it has a connection or a reservation, and as a rule from its
  // first context until it exits.
  struct Process {
    PeerProcess identity;
    Peer peer;
    EventLoop::Handle exit_watch;
    // The oldest first.
    std::vector<std::shared_ptr<GateConnection>> connections;
    std::unique_ptr<GatedContexts> contexts;
  };

  void Restore();
  std::vector<Grant> ListGrants() const;

  absl::StatusOr<Process*> FindProcess(int socket, const Peer& peer);
  absl::StatusOr<Process*> Follow(PeerProcess identity, const Peer& peer);
  bool MakeRoomFor(const Process& process);
  void CloseSpareConnection(Process& process);
  void OnRequest(Process& process, GateConnection& connection,
                 const gate::Request& untrusted);
  void OnHangUp(Process& process, const GateConnection& connection);
  void ForgetIfUnused(const Process& process);
  void OnExit(ProcessKey key);

  const Generation generation_;
  const uint64_t user_connections_;
  GateEnvironment environment_;
  Reservations reservations_;
  std::map<ProcessKey, Process> processes_;
  // Those of processes that have exited, until the driver lets go.
  std::list<std::unique_ptr<GatedContexts>> ending_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_GATE_SERVICE_H_
