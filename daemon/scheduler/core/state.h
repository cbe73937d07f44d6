// Everything the core knows.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_STATE_H_
#define NPUD_DAEMON_SCHEDULER_CORE_STATE_H_

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "absl/time/time.h"
#include "common/base/use_history.h"
#include "daemon/scheduler/core/ledger.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

struct Waiter {
  Request request;
  absl::Time since;
  Wait wait = Wait::kDevice;
  // Granted, but its context is not yet created.
  std::optional<SlotId> slot;
  // When the driver first refused to create it, and when to try again.
  absl::Time refused_since = absl::InfiniteFuture();
  absl::Time retry_at = absl::InfinitePast();
  // The refusal was for columns that a pin or a gated program has.
  bool misfit = false;
  // Its process does not answer, so it only keeps its place.
  bool stopped = false;
  // Its program has been told to swap out a context, and has yet to.
  bool swapping_own = false;
  // For a reservation; see passing.h.
  absl::Time blocked_since = absl::InfiniteFuture();
  int times_passed = 0;
  std::optional<std::set<TenantId>> passable_while;

  // What the observer was told that it waits for.
  std::optional<Wait> reported;

  bool refused() const { return refused_since != absl::InfiniteFuture(); }
  Wait waits_for() const {
    return stopped ? Wait::kStopped : refused() ? Wait::kDriver : wait;
  }
};

// A gated process. slices.h says how these share the device.
struct Program {
  struct Slice {
    absl::Time began;
    // The same, moved on by the time that the program has waited since.
    absl::Time counted_from;
  };

  absl::Duration idle_after = kDefaultIdleAfter;
  std::optional<Slice> slice;
  // Its next context takes the place of one that it has given up.
  bool replacing = false;
  // Its working set, when it last had to bring a context back.
  int needs = 0;
  // When a job may next take a context that it is using.
  absl::Time spared_until = absl::InfinitePast();
  absl::Time last_created = absl::InfinitePast();
  // How long after a creation it last asked for another, and so until when it
  // may be about to.
  absl::Duration gap;
  absl::Time growing_until = absl::InfinitePast();
  absl::Time reported = absl::InfinitePast();
  bool report_due = false;
};

// Hears what happened and why, as it happens. It may not call the core.
class Observer {
 public:
  virtual ~Observer() = default;

  // `live`: it is a context or a reservation that an earlier npud granted.
  virtual void OnAsked(const Request& request, bool live) {}
  // It cannot be served at once. OnWaited follows.
  virtual void OnQueued(const Waiter& waiter) {}
  // `until` is when it got the turn, or infinite for now.
  virtual void OnWaited(const Waiter& waiter, absl::Time until) {}
  // A reservation is granted, or any request is denied.
  virtual void OnAnswered(const Request& request,
                          std::optional<Denial> denial) {}
  virtual void OnCreated(SlotId id, const Slot& slot) {}
  // Only for a slot's first refusal, since it is tried many times a second.
  virtual void OnRefused(SlotId id, const Slot& slot) {}
  // Only for a slot that had a context.
  virtual void OnFreed(SlotId id, const Slot& slot, Eviction reason,
                       bool swapped) {}
  virtual void OnHolderGone(HolderId holder) {}
};

struct State {
  using Queue = std::list<Waiter>;

  struct Turn {
    SlotId slot;
    absl::Time began;
    TicketId ticket{};  // If it was asked for alone.
  };

  SlotId AddSlot(const Request& request, Slot::State state, absl::Time now);

  // The waiter that `slot` was granted to, or the queue's end.
  Queue::iterator WaiterOf(SlotId slot);
  // Tells the observer, if it knows of the wait.
  void EndWait(Waiter& waiter) const;
  // The only way out of the queue.
  void Dequeue(Queue::iterator waiter);
  // Takes a waiter out of the queue, with its slot unless the holder has yet to
  // answer for that.
  void Withdraw(Queue::iterator waiter);
  // Takes back a slot that has no context. The waiter keeps its place.
  void Retract(Waiter& waiter);
  // Ends a slot's leases, its turn and its waiter.
  void Vacate(SlotId slot);
  // Takes a slot out of the ledger, with all those.
  void Erase(SlotId slot, bool swapped = false);

  // What can be handed out now. The ledger may hold more, until that is freed.
  int Capacity() const { return budget - withheld; }

  Policy policy;
  Mode mode = Mode::kPaused;
  int budget = 0;
  int withheld = 0;  // The part of the budget that outsiders have.
  Ledger ledger;
  Queue queue;
  std::optional<Turn> turn;
  bool turn_wanted = false;  // By npud itself.
  // What a creation has lately cost. It starts at a published figure.
  absl::Duration creation_time = absl::Milliseconds(35);
  std::map<HolderId, Program> programs;
  // When each active tenant became so. Kept only under max_tenants.
  std::map<TenantId, absl::Time> active_since;
  // The cached contexts that each holder has asked for.
  std::map<HolderId, UseHistory> histories;
  uint64_t next_slot = 1;
  // Leases and gated slots: each is a chance for someone to use the device.
  uint64_t grants = 0;
  std::shared_ptr<Observer> observer = std::make_shared<Observer>();
};

// What a rule did: nothing, or a change of the state, which may come with a
// decision.
struct Step {
  Step() = default;
  Step(std::optional<Decision> decision)  // NOLINT(google-explicit-constructor)
      : changed(decision.has_value()), decision(decision) {}
  Step(Decision decision)  // NOLINT(google-explicit-constructor)
      : changed(true), decision(decision) {}

  static Step Changed() {
    Step step;
    step.changed = true;
    return step;
  }

  bool changed = false;
  std::optional<Decision> decision;
};

// The present moment, and the earliest later one that a decision asked about.
class Clock {
 public:
  explicit Clock(absl::Time now) : now_(now) {}

  bool Reached(absl::Time time) {
    if (time > now_) wake_time_ = std::min(wake_time_, time);
    return time <= now_;
  }

  absl::Time now() const { return now_; }
  absl::Time wake_time() const { return wake_time_; }

 private:
  const absl::Time now_;
  absl::Time wake_time_ = absl::InfiniteFuture();
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_STATE_H_
