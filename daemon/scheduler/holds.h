// Who has kept how much of the NPU for how long, and whom that has kept
// waiting.
//
// Cached contexts are no hold, since they give way by themselves.

#ifndef NPUD_DAEMON_SCHEDULER_HOLDS_H_
#define NPUD_DAEMON_SCHEDULER_HOLDS_H_

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "daemon/scheduler/core/scheduler.h"
#include "daemon/scheduler/core/types.h"

namespace npud::daemon {

// One holder's account, from its first request until it is gone.
struct Hold {
  // A holder in the way, and for how long it was.
  struct Blocker {
    core::Origin origin;
    absl::Duration time;
  };

  // What is so now.
  struct Present {
    int contexts = 0;
    // Also those that are only reserved.
    int slots = 0;
    // Whether npud can only wait for any of them.
    bool firm = false;
    // Its process is dead.
    bool ending = false;
    // The waiters that it keeps out, and those for which it is the holder most
    // to blame: the one that has held longest.
    int blocks = 0;
    int blamed = 0;
    // Whether it waits, for `latest_blocker`.
    bool blocked = false;
  };

  bool holding() const { return now.slots > 0; }
  const Blocker& main_blocker() const {
    return latest_blocker.time > earlier_blocker.time ? latest_blocker
                                                      : earlier_blocker;
  }

  core::Origin origin;
  core::TenantId tenant{};
  core::Kind kind = core::Kind::kGated;
  bool exclusive = false;

  Present now;
  // Since when some holder of its tenant has done so without a break, since
  // short processes that overlap keep the NPU too. Both are infinite while this
  // one does not.
  absl::Time holding_since = absl::InfiniteFuture();
  absl::Time blocking_since = absl::InfiniteFuture();

  absl::Duration held;
  absl::Duration slot_time;
  absl::Duration kept_waiting;
  int peak_contexts = 0;
  // The most that were counted while it was exclusive.
  int outsiders = 0;
  Blocker latest_blocker;
  Blocker earlier_blocker;
};

class Holds {
 public:
  // A count of outsiders' contexts, and when it began.
  struct Outsiders {
    int count = 0;
    absl::Time counted_at = absl::InfinitePast();
  };

  explicit Holds(const core::Scheduler& core) : core_(core) {}

  // Call it whenever the core has settled.
  void Update(absl::Time now, Outsiders outsiders);
  void Remove(core::HolderId holder) { holds_.erase(holder); }

  // `callback` runs after each update that may have changed a hold.
  void OnUpdate(std::function<void()> callback) {
    callbacks_.push_back(std::move(callback));
  }

  // The sums are those of the last update.
  const std::map<core::HolderId, Hold>& all() const { return holds_; }
  // With its sums up to `now`. It is empty for a holder without an account.
  Hold Of(core::HolderId holder, absl::Time now) const;

 private:
  Hold& Open(core::HolderId holder, const core::Origin& origin,
             core::TenantId tenant, core::Kind kind);
  void CountHoldings();
  // The holds that keep `waiter` out. `for_good` is set unless they are only
  // having their turn.
  std::vector<Hold*> InTheWayOf(const core::Waiter& waiter,
                                bool& for_good) const;
  void Blame(const core::Waiter& waiter);

  const core::Scheduler& core_;
  std::map<core::HolderId, Hold> holds_;
  // Those that held at the last update. Only that update uses it.
  std::vector<Hold*> holding_;
  std::map<core::TenantId, absl::Time> holding_since_;
  std::map<core::TenantId, absl::Time> blocking_since_;
  absl::Time updated_;
  std::vector<std::function<void()>> callbacks_;
  bool had_any_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SCHEDULER_HOLDS_H_
