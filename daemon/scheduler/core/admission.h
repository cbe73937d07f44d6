// One walk through the queue, in order, up to the first thing to do.
//
// A waiter that cannot be served leaves a mark that those behind it respect: it
// sets aside the room it needs, or bars the kind of request that would starve
// it. The marks last for the walk only, so none can go stale.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_ADMISSION_H_
#define NPUD_DAEMON_SCHEDULER_CORE_ADMISSION_H_

#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/scheduler/core/eviction.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// Ends the waiter's request, and returns the decision that tells its holder.
Decision Deny(State& state, State::Queue::iterator waiter, Denial denial);

// Leases `slot` to the waiter, and returns the decision that tells its holder.
Decision GrantLease(State& state, State::Queue::iterator waiter, SlotId slot);

class Admission {
 public:
  Admission(State& state, Clock& clock);

  // A change of the state ends it. Also records in each waiter that it passes
  // what that waits for.
  Step Walk();

 private:
  using Position = State::Queue::iterator;

  using Name = std::pair<HolderId, std::string_view>;
  using Resident = std::pair<Name, SlotId>;

  // As Ledger::Find, without a scan for each waiter.
  std::optional<SlotId> FindResident(const Request& request) const;
  Step Consider(Position waiter);
  std::optional<Denial> Hopeless(const Request& request) const;
  int MostPins() const { return state_.budget - state_.policy.unpinned_slots; }
  // Whether it needs a new pin, and all are taken.
  bool LacksPin(const Request& request) const;
  // Whether others may be waiting for the tenant to finish, so that it must not
  // wait behind them.
  bool MayPass(TenantId tenant) const;
  bool HasTenancy(TenantId tenant);
  bool IsOverdue(TenantId tenant);
  Step AwaitTenancy(Waiter& waiter);
  Step SwapOutCommand(const Waiter& waiter, TenantId tenant, Eviction reason);
  Step ConsiderSlot(Position waiter);
  Step ConsiderReservation(Position waiter);
  Step ConsiderExclusive(Position waiter);
  Step MakeRoom(Waiter& waiter, int needed);
  Step Reclaim(Waiter& waiter, int count, SlotFilter filter, bool may_swap);
  Step ReclaimBusy(int count, SlotFilter filter);
  // As UpdatePassing. Returns whether it is passable now.
  bool LetsOthersPass(
      Waiter& waiter, const std::set<TenantId>& holders,
      absl::FunctionRef<bool(const std::set<TenantId>&)> keep_out);
  // How many slots `tenants` may keep for ever.
  int KeptBy(const std::set<TenantId>& tenants) const;
  Step GrantSlot(Position waiter);
  Step GrantReservation(Position waiter);
  // Whether evicting it frees a slot for others than its own tenant.
  bool IsUnreserved(const Slot& slot) const;

  State& state_;
  Ledger& ledger_;
  Clock& clock_;
  const std::set<TenantId> committed_;
  const std::optional<TenantId> exclusive_;
  std::set<TenantId> pinning_;
  // The contexts that take leases, or will, sorted by holder and key.
  std::vector<Resident> residents_;

  // Each is less what earlier waiters have set aside, so it may be negative.
  int free_;
  int available_;  // Free or evictable.

  int evicting_ = 0;
  // Slots that are granted and will want the turn.
  int upcoming_ = 0;
  // Contexts that earlier waiters are making room for, and later ones share.
  std::vector<Name> coming_;
  // Busy contexts that earlier waiters want, and which take no new lease.
  std::set<SlotId> wanted_;
  bool anyone_ahead_ = false;
  bool exclusive_ahead_ = false;
  bool tenancy_ahead_ = false;
  bool reservation_ahead_ = false;
  bool passable_ahead_ = false;
  // Only the first waiter that is short of room takes contexts from programs.
  bool short_of_room_ahead_ = false;
  // A gated slot is granted only as the turn comes free, so that a newcomer
  // does not sit on what a senior program is about to ask for.
  bool gated_creation_ = false;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_ADMISSION_H_
