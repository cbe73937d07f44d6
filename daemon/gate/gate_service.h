// npud's end of the gate: turns the packets of common/gate/protocol.h into the
// core's events, and frees what a process held when that process exits.

#ifndef NPUD_DAEMON_GATE_GATE_SERVICE_H_
#define NPUD_DAEMON_GATE_GATE_SERVICE_H_

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/generation.h"
#include "common/gate/protocol.h"
#include "common/os/unique_fd.h"
#include "common/os/unix_socket.h"
#include "daemon/arbiter/arbiter.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/gated_contexts.h"
#include "daemon/gate/peer_process.h"
#include "daemon/gate/reservations.h"
#include "daemon/loop/event_loop.h"

namespace npud {

// Needs the loop's lock throughout, and must not outlive `loop` or `arbiter`.
class GateService {
 public:
  GateService(EventLoop& loop, Arbiter& arbiter, Generation generation);
  GateService(const GateService&) = delete;
  GateService& operator=(const GateService&) = delete;

  // Takes a non-blocking connection to the gate's socket.
  void Serve(UniqueFd connection, Peer peer);

 private:
  // Known while it has a connection or a reservation, and from its first
  // context until it exits.
  struct Process {
    gate::PeerProcess identity;
    Peer peer;
    EventLoop::Handle exit_watch;
    // The oldest first.
    std::vector<std::shared_ptr<gate::Connection>> connections;
    std::optional<gate::GatedContexts> contexts;
  };

  absl::StatusOr<Process*> FindProcess(int socket, const Peer& peer);
  void CloseSpareConnection(Process& process);
  void OnRequest(Process& process, gate::Connection& connection,
                 const gate::Request& untrusted);
  void OnHangUp(Process& process, const gate::Connection& connection);
  void ForgetIfUnused(const Process& process);
  void OnExit(gate::ProcessKey key);

  EventLoop& loop_;
  Arbiter& arbiter_;
  const Generation generation_;
  gate::Reservations reservations_;
  std::map<gate::ProcessKey, Process> processes_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_GATE_GATE_SERVICE_H_
