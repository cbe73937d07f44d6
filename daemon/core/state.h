// Everything the core knows.

#ifndef NPUD_DAEMON_CORE_STATE_H_
#define NPUD_DAEMON_CORE_STATE_H_

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <optional>

#include "absl/time/time.h"
#include "daemon/core/history.h"
#include "daemon/core/ledger.h"
#include "daemon/core/types.h"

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

  bool refused() const { return refused_since != absl::InfiniteFuture(); }
};

struct Totals {
  uint64_t contexts_created = 0;
  uint64_t contexts_evicted = 0;
  // Leases and gated slots: each is a chance for someone to use the device.
  uint64_t grants = 0;
};

struct State {
  using Queue = std::list<Waiter>;

  struct Turn {
    SlotId slot;
    absl::Time expires;
  };

  // Each charges what `request` asks for.
  SlotId AddSlot(const Request& request, Slot::State state, absl::Time now);
  void AddReservation(const Request& request, absl::Time now);

  // The waiter that `slot` was granted to, or the queue's end.
  Queue::iterator WaiterOf(SlotId slot);
  // Takes a waiter out of the queue, with its slot unless the holder has yet to
  // answer for that.
  void Withdraw(Queue::iterator waiter, absl::Time now);
  // Ends a slot's leases, its turn and its waiter.
  void Vacate(SlotId slot);
  // Takes a slot out of the ledger, with all those.
  void Erase(SlotId slot, absl::Time now);

  // What can be handed out now. The ledger may hold more, until that is freed.
  int Capacity() const { return budget - withheld; }

  Policy policy;
  Mode mode = Mode::kPaused;
  int budget = 0;
  // The part of the budget that outsiders have, and when that last changed.
  int withheld = 0;
  absl::Time withheld_since = absl::InfinitePast();
  Ledger ledger;
  Queue queue;
  std::optional<Turn> turn;
  // When each holder of firm slots or a reservation last got or freed one.
  std::map<HolderId, absl::Time> last_active;
  // When each active tenant became so. Kept only under max_tenants.
  std::map<TenantId, absl::Time> active_since;
  // The cached contexts that each holder has asked for.
  std::map<HolderId, History> histories;
  uint64_t next_slot = 1;
  Totals totals;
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

#endif  // NPUD_DAEMON_CORE_STATE_H_
