#include "daemon/scheduler/core/retirement.h"

#include <set>

#include "daemon/scheduler/core/columns.h"
#include "daemon/scheduler/core/eviction.h"

namespace npud::core {
namespace {

std::set<TenantId> SparedByDrain(const State& state) {
  std::set<TenantId> tenants = state.ledger.CommittedTenants();
  for (const auto& [ticket, lease] : state.ledger.leases) {
    if (lease.more_follows) tenants.insert(lease.tenant);
  }
  for (const Waiter& waiter : state.queue) {
    if (waiter.request.under_way) tenants.insert(waiter.request.tenant);
  }
  return tenants;
}

void EvictUnwanted(State& state, Clock& clock) {
  Ledger& ledger = state.ledger;
  const bool draining = state.mode == Mode::kDraining;
  const std::optional<TenantId> exclusive = ledger.ExclusiveTenant();
  const std::set<TenantId> spared =
      draining ? SparedByDrain(state) : std::set<TenantId>();
  for (auto& [id, slot] : ledger.slots) {
    if (slot.kind == Kind::kGated || slot.state != Slot::State::kLive) continue;
    if (state.mode == Mode::kSick) slot.Evict(Eviction::kSick);
    if (draining && !spared.contains(slot.tenant)) slot.Evict(Eviction::kDrain);
    // An exclusive user may be counting on its tile state.
    if (slot.kind == Kind::kCached && slot.leases == 0 &&
        slot.tenant != exclusive &&
        clock.Reached(slot.last_used + state.policy.idle_timeout)) {
      slot.Evict(Eviction::kIdle);
    }
  }
  EvictTogether(state);
}

}  // namespace

std::optional<Decision> Retire(State& state, Clock& clock) {
  EvictUnwanted(state, clock);
  Ledger& ledger = state.ledger;
  bool leased = false;
  for (auto& [id, slot] : ledger.slots) {
    if (slot.stays()) continue;
    leased |= slot.leases > 0;
    const bool live = slot.state == Slot::State::kLive;
    if ((!live && slot.state != Slot::State::kPrepared) || slot.leases > 0 ||
        state.WaiterOf(id) != state.queue.end() ||
        WouldBreakOthers(state, slot)) {
      continue;
    }
    slot.state = Slot::State::kEvicting;
    return Decision{.type = Decision::Type::kEvict,
                    .holder = slot.holder,
                    .slot = id,
                    .if_idle_for = slot.if_idle_for};
  }
  if (!leased) return std::nullopt;
  return RevokeOne(ledger, [&](const Lease& lease) {
    return !ledger.slots.at(lease.slot).stays();
  });
}

}  // namespace npud::core
