#include "daemon/scheduler/core/eviction.h"

#include <algorithm>
#include <functional>
#include <vector>

namespace npud::core {
namespace {

bool IsEvictable(const Slot& slot) {
  return slot.kind == Kind::kCached && slot.state == Slot::State::kLive &&
         slot.stays();
}

std::optional<SlotId> Earliest(const Ledger& ledger, SlotFilter filter,
                               absl::Time Slot::* time) {
  std::optional<SlotId> victim;
  absl::Time earliest = absl::InfiniteFuture();
  for (const auto& [id, slot] : ledger.slots) {
    if (IsEvictable(slot) && slot.*time < earliest && filter(id, slot)) {
      victim = id;
      earliest = slot.*time;
    }
  }
  return victim;
}

// The contexts that queued requests would use, the first to be needed first.
std::vector<SlotId> Wanted(const State& state) {
  std::vector<SlotId> wanted;
  for (const Waiter& waiter : state.queue) {
    const Request& request = waiter.request;
    if (request.kind != Kind::kCached || waiter.slot) continue;
    const auto* found = state.ledger.Find(request.holder, request.key);
    if (found != nullptr && std::ranges::count(wanted, found->first) == 0) {
      wanted.push_back(found->first);
    }
  }
  return wanted;
}

// In a loop, the least recently used context is the next to be needed. The
// substitute is the same holder's, so that a loop costs no other holder a slot.
SlotId ResistLoop(const State& state, SlotId victim, SlotFilter filter) {
  const Slot& oldest = state.ledger.slots.at(victim);
  const UseHistory& history = state.histories.at(oldest.holder);
  const std::optional<int> period = history.Period();
  if (!period) return victim;
  int latest = history.NextUse(UseKey(oldest.key), *period);
  for (const auto& [id, slot] : state.ledger.slots) {
    if (slot.holder != oldest.holder || !IsEvictable(slot) ||
        !filter(id, slot)) {
      continue;
    }
    if (const int next = history.NextUse(UseKey(slot.key), *period);
        next > latest) {
      victim = id;
      latest = next;
    }
  }
  return victim;
}

}  // namespace

uint64_t UseKey(const std::string& key) {
  return std::hash<std::string>()(key);
}

std::optional<SlotId> IdleVictim(const State& state, SlotFilter filter) {
  const auto idle = [&](SlotId id, const Slot& slot) {
    return IsEvictable(slot) && slot.leases == 0 && filter(id, slot);
  };
  // Spares the pass through the queue while there is nothing to choose from.
  if (!Earliest(state.ledger, idle, &Slot::last_used)) return std::nullopt;
  const std::vector<SlotId> wanted = Wanted(state);
  const auto unwanted = [&](SlotId id, const Slot& slot) {
    return idle(id, slot) && std::ranges::count(wanted, id) == 0;
  };
  if (const auto oldest = Earliest(state.ledger, unwanted, &Slot::last_used)) {
    return ResistLoop(state, *oldest, unwanted);
  }
  return *std::find_if(wanted.rbegin(), wanted.rend(), [&](SlotId id) {
    return idle(id, state.ledger.slots.at(id));
  });
}

std::optional<SlotId> BusyVictim(const Ledger& ledger, SlotFilter filter) {
  const auto busy = [&](SlotId id, const Slot& slot) {
    return slot.leases > 0 && filter(id, slot);
  };
  return Earliest(ledger, busy, &Slot::since);
}

std::optional<Decision> RevokeOne(
    Ledger& ledger, absl::FunctionRef<bool(const Lease&)> filter) {
  for (auto& [ticket, lease] : ledger.leases) {
    if (lease.revoked || !filter(lease)) continue;
    lease.revoked = true;
    return Decision{.type = Decision::Type::kRevoke,
                    .holder = lease.holder,
                    .ticket = ticket,
                    .slot = lease.slot};
  }
  return std::nullopt;
}

}  // namespace npud::core
