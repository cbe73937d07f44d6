#include "daemon/core/holds.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

namespace npud::core {
namespace {

// Whether the largest of `counts` can reach `goal`, or else have all there is.
bool CanFinish(const std::vector<int>& counts, int available, int goal) {
  const int total = std::accumulate(counts.begin(), counts.end(), available);
  return available + std::ranges::max(counts) >= std::min(goal, total);
}

}  // namespace

Holds::Holds(const State& state, Clock& clock) : state_(state), clock_(clock) {
  for (const auto& [id, slot] : state.ledger.slots) {
    if (!slot.firm()) continue;
    Hold& hold = holds_[slot.holder];
    hold.tenant = slot.tenant;
    ++hold.count;
  }
  if (holds_.empty()) return;
  for (const Waiter& waiter : state.queue) {
    const auto hold = holds_.find(waiter.request.holder);
    if (hold != holds_.end()) hold->second.waiting = true;
  }
}

int Holds::CountOf(HolderId holder) const {
  const auto hold = holds_.find(holder);
  return hold == holds_.end() ? 0 : hold->second.count;
}

bool Holds::IsIdle(HolderId holder) {
  return clock_.Reached(state_.last_active.at(holder) +
                        state_.policy.stall_time);
}

bool Holds::Admits(const Request& request, int available) {
  if (available < 1) return false;
  std::vector<int> all;
  std::vector<int> lively;
  for (const auto& [holder, hold] : holds_) {
    // Another tenant's reservation comes back whole, needing nothing more.
    const bool reserved = hold.tenant != request.tenant &&
                          state_.ledger.Reserved(hold.tenant) >=
                              state_.ledger.FirmSlotsOf(hold.tenant);
    if (holder == request.holder || reserved) continue;
    all.push_back(hold.count);
    if (hold.waiting || !IsIdle(holder)) lively.push_back(hold.count);
  }
  const int own = CountOf(request.holder);
  const auto is_largest = [own](const std::vector<int>& others) {
    return others.empty() || own >= std::ranges::max(others);
  };
  const auto stays_safe = [&](std::vector<int> others) {
    others.push_back(own + 1);
    return CanFinish(others, available - 1, state_.policy.guaranteed_holds);
  };
  if (is_largest(all)) return true;
  if (!stays_safe(all)) return false;
  if (is_largest(lively)) return true;
  if (!stays_safe(lively)) return false;
  lively.erase(std::ranges::max_element(lively));
  return stays_safe(lively);
}

bool Holds::IsBlocked(const Waiter& waiter) {
  if (waiter.slot) {
    return waiter.refused() &&
           clock_.Reached(waiter.refused_since + state_.policy.stall_time);
  }
  return waiter.wait == Wait::kHeadroom || waiter.wait == Wait::kExclusive;
}

std::optional<TicketId> Holds::FindStalled() {
  std::set<HolderId> blocked;
  std::set<TenantId> blocked_tenants;
  const std::set<TenantId> committed = state_.ledger.CommittedTenants();
  bool anyone = false;
  const Waiter* largest = nullptr;
  int most = 0;
  for (const Waiter& waiter : state_.queue) {
    if (!IsBlocked(waiter)) continue;
    anyone = true;
    // Only those that hold something matter, and they are few.
    if (holds_.contains(waiter.request.holder)) {
      blocked.insert(waiter.request.holder);
    }
    if (committed.contains(waiter.request.tenant)) {
      blocked_tenants.insert(waiter.request.tenant);
    }
    const int held = CountOf(waiter.request.holder) - (waiter.slot ? 1 : 0);
    if (waiter.request.kind == Kind::kGated && held > most) {
      largest = &waiter;
      most = held;
    }
  }
  if (!anyone) return std::nullopt;

  // With an idle holder or an outsider about, the deadlock is only likely.
  if (!clock_.Reached(state_.withheld_since + state_.policy.stall_time)) {
    return std::nullopt;
  }
  bool certain = largest != nullptr && !largest->slot && state_.withheld == 0;
  for (const auto& [holder, hold] : holds_) {
    if (blocked.contains(holder)) continue;
    if (hold.waiting || !IsIdle(holder)) return std::nullopt;
    certain = false;
  }
  for (const auto& [ticket, reservation] : state_.ledger.reservations) {
    if (blocked_tenants.contains(reservation.tenant)) continue;
    if (!IsIdle(reservation.holder)) return std::nullopt;
    certain = false;
  }
  if (most >= state_.policy.guaranteed_holds || certain) {
    return largest->request.ticket;
  }
  if (committed.size() < 2 || blocked_tenants != committed) return std::nullopt;
  // Every command that holds something waits, so a nested reservation is
  // waiting for one that waits for it.
  for (auto it = state_.queue.rbegin(); it != state_.queue.rend(); ++it) {
    const Request& request = it->request;
    if (request.kind == Kind::kReservation &&
        committed.contains(request.tenant)) {
      return request.ticket;
    }
  }
  return std::nullopt;
}

}  // namespace npud::core
