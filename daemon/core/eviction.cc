#include "daemon/core/eviction.h"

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

}  // namespace

std::optional<SlotId> IdleVictim(const Ledger& ledger, SlotFilter filter) {
  return Earliest(ledger, filter, /*leased=*/false, &Slot::last_used);
}

std::optional<SlotId> BusyVictim(const Ledger& ledger, SlotFilter filter) {
  return Earliest(ledger, filter, /*leased=*/true, &Slot::since);
}

Command Evict(State& state, SlotId id) {
  Slot& slot = state.ledger.slots.at(id);
  if (slot.state == Slot::State::kLive) ++state.totals.contexts_evicted;
  slot.state = Slot::State::kEvicting;
  slot.doomed = true;
  return {.type = Command::Type::kEvict, .holder = slot.holder, .slot = id};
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
