// Judges the core by what goes in and out of it, and by the device. It never
// looks at the ledger or the queue.
//
// After each step it checks that:
//
// - contexts and reservations stay within the budget, and tenants within their
//   cap;
// - no creations overlap, unless a turn has expired;
// - a lease is on a whole context of the right holder and design, and no
//   context in use is evicted;
// - no busy or firm context is swapped out, and no program on npu1 loses state
//   that the hardware would have kept;
// - an exclusive command is alone;
// - each denial has its cause, and no program is told that the NPU is full of
//   others' contexts;
// - nothing waits past its deadline or for a sick device, and the device is
//   unused during recovery.
//
// At the end, every request must have ended. Most have no deadline; a program
// with firm contexts or a reservation asks with one, since such waits may never
// end. A holder that never exits is firm only where no tenant cap and no second
// width would make others wait for it.

#ifndef NPUD_TESTS_SIMULATION_PROMISES_H_
#define NPUD_TESTS_SIMULATION_PROMISES_H_

#include <map>
#include <set>
#include <vector>

#include "absl/time/time.h"
#include "daemon/scheduler/core/types.h"

namespace npud::simulation {

class World;

// Only a reservation that a holder keeps out may wait for longer.
inline constexpr absl::Duration kLongestWait = absl::Minutes(20);

class Promises {
 public:
  explicit Promises(World& world) : world_(world) {}

  void OnSubmit(const core::Request& request);
  void OnRestore(const core::Request& request, core::SlotId slot);
  void OnRelease(core::TicketId ticket);
  void OnRefused(core::SlotId slot);
  void OnTakenBack(core::TicketId ticket);
  void OnStopped(core::HolderId holder, bool stopped);
  void OnFreed(core::SlotId slot);
  void OnRemove(core::HolderId holder);
  void OnRestart();

  void OnDecision(const core::Decision& decision);
  // The core has nothing more to do for now.
  void OnSettled();

 private:
  // A request, from its submission until it holds nothing.
  struct Ask {
    core::Request request;
    absl::Time submitted;
    core::SlotId slot{};
    // It has a lease, a reservation, or a gated context or the turn for one.
    bool holds = false;
    bool refused = false;
    absl::Time turn_began;
  };

  Ask* Find(core::TicketId ticket);
  int Reserved(core::TenantId tenant) const;
  bool MayBePassed(const Ask& exclusive) const;
  void CheckGrant(const Ask& ask);
  void CheckCreate();
  void CheckDenial(const Ask& ask, core::Denial denial);
  void CheckBudget();
  void CheckExclusive(core::TenantId tenant);

  World& world_;
  std::vector<Ask> asks_;
  // When a reservation was last waiting beyond its patience.
  absl::Time last_long_wait_ = absl::InfinitePast();
  std::set<core::HolderId> stopped_;
  std::map<core::TenantId, core::TicketId> first_tickets_;
};

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_PROMISES_H_
