// The core: one queue and one ledger for every context on the machine.
//
// It is a single-threaded state machine that knows nothing of sockets, XRT or
// clocks. Events only record facts; Next() makes the decisions, one at a time,
// so none is stale when it is carried out.
//
// It keeps these true:
//  - No grant passes the budget, less what outsiders have.
//  - One creation at a time, unless a turn expired.
//  - A context with a lease is never evicted.
//  - Requests are served in the order of fairness.h, except that a lease on a
//    resident context need not wait for slots, a tenant with a gated context, a
//    pin or a reservation passes those who wait for it, and passing.h lets
//    others by a request that may wait for ever.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_SCHEDULER_H_
#define NPUD_DAEMON_SCHEDULER_CORE_SCHEDULER_H_

#include <list>
#include <optional>

#include "absl/time/time.h"
#include "daemon/scheduler/core/ledger.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

class Scheduler {
 public:
  explicit Scheduler(const Policy& policy) : state_{.policy = policy} {}

  void set_observer(std::shared_ptr<Observer> observer) {
    state_.observer = std::move(observer);
  }

  // Events. Those that name a ticket or slot that has ended are ignored.

  // Takes effect at once and takes nothing from gated programs. Leases beyond a
  // lowered max_tenants are revoked.
  void SetPolicy(const Policy& policy) { state_.policy = policy; }
  void SetBudget(int slots) { state_.budget = slots; }
  // It starts as kPaused.
  void SetMode(Mode mode) { state_.mode = mode; }
  // How much of the budget outsiders have taken.
  void SetWithheld(int slots) { state_.withheld = slots; }
  // While it is set nobody gets the turn, so npud has it once !creating().
  void SetTurnWanted(bool wanted) { state_.turn_wanted = wanted; }
  // Takes over what an earlier npud granted, whether or not there is room: a
  // reservation, or a gated context, whose slot it returns. If `creating`, the
  // holder has the turn and answers as for kCreate. For use before kServing,
  // or just before Ending.
  SlotId Restore(const Request& request, bool creating, absl::Time now);
  void Submit(Request request, absl::Time now);
  // Makes `ticket` a lease like `held`, at once, on another of that holder's
  // contexts. Fails unless that keeps nobody waiting.
  bool LeaseBeside(TicketId held, TicketId ticket, SlotId slot);
  // Ends a lease, a reservation or a kTurn, or withdraws a request. A slot that
  // the holder was told of stays charged until it is answered for.
  void Release(TicketId ticket, absl::Time now);
  // Ends a lease that was last used at this time.
  void EndLease(TicketId ticket, absl::Time last_used);
  // A run that needed no request has used this leased context. It counts as a
  // request when the core looks for loops.
  void RanIn(SlotId slot);
  // Denies a request, unless it has left the queue or is being served.
  std::optional<Decision> Cancel(TicketId ticket);
  void Prepared(SlotId slot);
  void Created(SlotId slot, absl::Time now);
  // The request keeps its place and its slot, and gets the turn again after an
  // eviction or a short wait. If a pin or a gated program has the columns, it
  // may lose the slot meanwhile, and start again with another.
  void Refused(SlotId slot, Refusal refusal, absl::Time now);
  // The context is destroyed, or was never created. Its leases end, and so does
  // the request that it was being created for.
  void Freed(SlotId slot, bool swapped = false);
  // Its process has died, and the driver may keep the context for a run. It is
  // as Freed, but a slot that may have a context stays charged until that.
  void Ending(SlotId slot);
  // The context, pinned or not, takes no more leases and is to be evicted.
  void Discard(SlotId slot, Eviction reason = Eviction::kDiscarded);
  // The answer to kReport: Used for each swappable context, and then Reported.
  void Used(SlotId slot, absl::Time last_used, bool has_run);
  void Reported(HolderId holder, absl::Time now);
  // The gate has not swapped the context out, since it is in use.
  void Kept(SlotId slot, absl::Time now);
  // The context can no longer be swapped out.
  void MakeFirm(SlotId slot);
  // While a holder does not answer, its contexts are firm, and its requests
  // keep their places and get nothing.
  void SetStopped(HolderId holder, bool stopped);
  // Undoes a kCreate, kTurn or kReserved that the holder has not acted on. The
  // request is queued again, as one of the next to be served.
  void TakeBack(const Request& request, absl::Time now);
  // The holder and all its contexts are gone.
  void RemoveHolder(HolderId holder);

  // Returns the next thing to do. After any event, call it until there is none,
  // and then again at wake_time().
  std::optional<Decision> Next(absl::Time now);
  absl::Time wake_time() const { return wake_time_; }

  const Policy& policy() const { return state_.policy; }
  Mode mode() const { return state_.mode; }
  int budget() const { return state_.budget; }
  int withheld() const { return state_.withheld; }
  bool creating() const { return state_.turn.has_value(); }
  // Whether anybody waits for what leases may be keeping from it.
  bool Crowded() const;
  // Whether any live command holds something, or is waiting to have it back.
  bool HasCommands() const;
  const Ledger& ledger() const { return state_.ledger; }
  // In the order of service.
  const std::list<Waiter>& queue() const { return state_.queue; }
  uint64_t grants() const { return state_.grants; }

 private:
  // Null unless the slot is in the `expected` state.
  Slot* SlotIn(SlotId id, Slot::State expected);
  void EndTurn(absl::Time now);
  void MakeRoomAfterRefusal();

  State state_;
  absl::Time wake_time_ = absl::InfiniteFuture();
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_SCHEDULER_H_
