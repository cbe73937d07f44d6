#ifndef NPUD_DAEMON_GATE_RESERVATIONS_H_
#define NPUD_DAEMON_GATE_RESERVATIONS_H_

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "common/gate/protocol.h"
#include "daemon/gate/booking.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/environment.h"
#include "daemon/gate/peer_process.h"
#include "daemon/gate/record.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// Every `npuctl exec --contexts` and `--exclusive`. Each lasts as long as the
// process that asked; exclusivity then stays while the rest of its command uses
// the NPU.
class Reservations {
 public:
  // One for each level of nesting, at most two a level.
  static constexpr int kMaxPerProcess = 32;

  explicit Reservations(GateEnvironment& environment);

  // Takes kReserve and kExclude.
  void Reserve(ProcessKey process, const Peer& peer, GateConnection& connection,
               const gate::Request& untrusted);
  void OnHere(ProcessKey process, uint64_t id);
  void OnHangUp(const GateConnection& connection);
  // The process's own contexts must have been freed.
  void OnExit(ProcessKey process);

  // Takes over a grant of the last npud. If its process is gone, OnExit() must
  // follow once all has been restored.
  void Restore(const Grant& grant, const Peer& peer);
  // Appends what has been granted, leaving out the processes' start times.
  void ListGrants(std::vector<Grant>& grants) const;

  int CountOf(ProcessKey process) const;
  // Whether closing the connection would end a booking.
  bool DependsOn(const GateConnection& connection) const;

 private:
  struct Reservation : Booking {
    using Booking::Booking;

    bool EndsWith(const GateConnection& connection) const {
      return !granted && RepliesTo(connection);
    }

    // Nothing, once that process has exited.
    std::optional<ProcessKey> process;
    std::shared_ptr<const core::TenantId> tenant;
    core::Request request;
    gate::Terms terms;
    std::optional<Holder> holder;
    std::optional<Scopes::Membership> scopes;
    bool granted = false;
    // Its command knows that it is not alone.
    bool warned = false;
    bool finishing = false;
    std::shared_ptr<void> power_mode;
    EventLoop::Handle take_back;
  };
  using Position = std::list<Reservation>::iterator;

  Position Add(ProcessKey process, const Peer& peer, GateConnection* connection,
               const gate::Request& untrusted,
               const gate::Terms& untrusted_terms);
  // Sees to an exclusive command's power mode, and then grants.
  void OnOffered(Position reservation);
  void OnGranted(Position reservation);
  void OnEndOrder(Position reservation);
  // Ends one that was granted, once any power mode of its own is restored: some
  // drivers refuse that while a context exists.
  void Finish(Position reservation);
  void WarnOfOutsiders();
  void OnDecision(Position reservation, const core::Decision& decision);
  bool StepBack(Position nested);
  void EndOrphans();

  GateEnvironment& environment_;
  Arbiter& arbiter_;
  std::list<Reservation> reservations_;
  EventLoop::Handle orphan_check_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_RESERVATIONS_H_
