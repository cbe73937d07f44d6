#include "daemon/core/eviction.h"

#include <algorithm>
#include <set>

namespace npud::core {
namespace {

std::optional<SlotId> Earliest(const Ledger& ledger, SlotFilter filter,
                               bool leased, absl::Time Slot::* time) {
  std::optional<SlotId> victim;
  absl::Time earliest = absl::InfiniteFuture();
  for (const auto& [id, slot] : ledger.slots) {
    if (slot.kind == Kind::kCached && slot.state == Slot::State::kLive &&
        !slot.doomed && slot.*time < earliest &&
        ledger.IsLeased(id) == leased && filter(id, slot)) {
      victim = id;
      earliest = slot.*time;
    }
  }
  return victim;
}

// Whether any of the holder's contexts is in use or being created.
bool IsBusy(const Ledger& ledger, HolderId holder) {
  return std::ranges::any_of(ledger.slots, [&](const auto& entry) {
    const auto& [id, slot] = entry;
    return slot.holder == holder &&
           (slot.state == Slot::State::kCreating || ledger.IsLeased(id));
  });
}

void Doom(State& state, Clock& clock) {
  Ledger& ledger = state.ledger;
  const bool draining = state.mode == Mode::kDraining;
  const std::set<TenantId> spared =
      draining ? ledger.CommittedTenants() : std::set<TenantId>();
  for (auto& [id, slot] : ledger.slots) {
    if (slot.kind == Kind::kGated || slot.state != Slot::State::kLive) continue;
    slot.doomed |= state.mode == Mode::kSick ||
                   (draining && !spared.contains(slot.tenant)) ||
                   (slot.kind == Kind::kCached && !ledger.IsLeased(id) &&
                    clock.Reached(slot.last_used + state.policy.idle_timeout));
  }
  for (auto& [id, slot] : ledger.slots) {
    slot.doomed |=
        slot.state == Slot::State::kLive && MustEvictFirst(state, slot.holder);
  }
}

}  // namespace

std::optional<SlotId> IdleVictim(const Ledger& ledger, SlotFilter filter) {
  return Earliest(ledger, filter, /*leased=*/false, &Slot::last_used);
}

std::optional<SlotId> BusyVictim(const Ledger& ledger, SlotFilter filter) {
  return Earliest(ledger, filter, /*leased=*/true, &Slot::since);
}

std::optional<Command> Retire(State& state, Clock& clock) {
  Doom(state, clock);
  Ledger& ledger = state.ledger;
  for (auto& [id, slot] : ledger.slots) {
    const bool live = slot.state == Slot::State::kLive;
    if (!slot.doomed || (!live && slot.state != Slot::State::kPrepared) ||
        ledger.IsLeased(id) || state.WaiterOf(id) != state.queue.end() ||
        (live && state.policy.evict_together && IsBusy(ledger, slot.holder))) {
      continue;
    }
    state.totals.contexts_evicted += live ? 1 : 0;
    slot.state = Slot::State::kEvicting;
    return Command{
        .type = Command::Type::kEvict, .holder = slot.holder, .slot = id};
  }
  return RevokeOne(ledger, [&](const Lease& lease) {
    return ledger.slots.at(lease.slot).doomed;
  });
}

bool MustEvictFirst(const State& state, HolderId holder) {
  return state.policy.evict_together &&
         std::ranges::any_of(state.ledger.slots, [=](const auto& entry) {
           const Slot& slot = entry.second;
           return slot.holder == holder && slot.doomed &&
                  slot.state == Slot::State::kLive;
         });
}

std::optional<Command> RevokeOne(Ledger& ledger,
                                 absl::FunctionRef<bool(const Lease&)> filter) {
  for (auto& [ticket, lease] : ledger.leases) {
    if (lease.revoked || !filter(lease)) continue;
    lease.revoked = true;
    return Command{.type = Command::Type::kRevoke,
                   .holder = lease.holder,
                   .ticket = ticket,
                   .slot = lease.slot};
  }
  return std::nullopt;
}

}  // namespace npud::core
