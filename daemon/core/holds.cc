#include "daemon/core/holds.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace npud::core {
namespace {

// Whether the largest of `counts` can reach `goal`, or else have all there is.
bool CanFinish(const std::vector<int>& counts, int available, int goal) {
  const int total = std::accumulate(counts.begin(), counts.end(), available);
  return available + std::ranges::max(counts) >= std::min(goal, total);
}

bool IsCreating(const State& state, const Waiter& waiter) {
  return waiter.slot &&
         state.ledger.slots.at(*waiter.slot).state == Slot::State::kCreating;
}

// Whether it was stopped during its turn. It waits for nothing that npud can
// give and may never go on, so it is like any idle holder.
bool IsLate(const State& state, const Waiter& waiter) {
  return IsCreating(state, waiter) &&
         !(state.turn && state.turn->slot == waiter.slot);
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
    if (IsLate(state, waiter)) continue;
    const Request& request = waiter.request;
    if (const auto hold = holds_.find(request.holder); hold != holds_.end()) {
      hold->second.waiting = true;
    }
    if (request.kind != Kind::kCached) continue;
    // A program may be waiting for its command's job.
    for (auto& [holder, hold] : holds_) {
      hold.waiting |= hold.tenant == request.tenant;
    }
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
  if (IsCreating(state_, waiter)) return false;
  if (waiter.slot || waiter.misfit) {
    return waiter.refused() &&
           clock_.Reached(waiter.refused_since + state_.policy.stall_time);
  }
  return waiter.wait == Wait::kHeadroom || waiter.wait == Wait::kExclusive;
}

Holds::Blockage Holds::Survey() {
  Blockage blockage = {.committed = state_.ledger.CommittedTenants()};
  // No tenancy comes free until one of these commands lets go.
  const bool closed =
      std::ssize(blockage.committed) >= state_.policy.max_tenants;
  for (const Waiter& waiter : state_.queue) {
    if (IsLate(state_, waiter)) continue;
    const Request& request = waiter.request;
    if (!IsBlocked(waiter)) {
      // What it sets aside while it makes room comes back when it has finished.
      blockage.moving |= request.kind != Kind::kCached && !waiter.slot &&
                         waiter.wait == Wait::kSlot;
      if (!holds_.contains(request.holder)) continue;
      if (closed && !waiter.slot && waiter.wait == Wait::kTenancy) {
        blockage.shut_out = true;
        blockage.holders.insert(request.holder);
      } else {
        blockage.moving = true;
      }
      continue;
    }
    if (!blockage.committed.contains(request.tenant)) {
      if (holds_.contains(request.holder)) {
        blockage.holders.insert(request.holder);
      }
      continue;
    }
    blockage.holders.insert(request.holder);
    blockage.tenants.insert(request.tenant);
    if (request.kind == Kind::kReservation) blockage.nested = &waiter;
    const int held = CountOf(request.holder) - (waiter.slot ? 1 : 0);
    if (request.kind != Kind::kGated || held == 0) continue;
    if (state_.ledger.Reserved(request.tenant) > 0) blockage.overrun = &waiter;
    if (held > blockage.most) {
      blockage.largest = &waiter;
      blockage.most = held;
    }
  }
  return blockage;
}

std::optional<TicketId> Holds::FindStalled() {
  if (holds_.empty() && state_.ledger.reservations.empty()) return std::nullopt;
  const Blockage blocked = Survey();
  if (blocked.tenants.empty() || blocked.moving) return std::nullopt;

  // With an idle holder or an outsider about, the deadlock is only likely.
  if (!clock_.Reached(state_.withheld_since + state_.policy.stall_time)) {
    return std::nullopt;
  }
  bool certain = blocked.largest != nullptr && !blocked.largest->refused() &&
                 state_.withheld == 0;
  for (const auto& [holder, hold] : holds_) {
    if (blocked.holders.contains(holder)) continue;
    if (!IsIdle(holder)) return std::nullopt;
    certain = false;
  }
  for (const auto& [ticket, reservation] : state_.ledger.reservations) {
    if (blocked.tenants.contains(reservation.tenant)) continue;
    if (!IsIdle(reservation.holder)) return std::nullopt;
    certain = false;
  }

  // Whoever went beyond what admission counted on gives up first.
  if (blocked.most >= state_.policy.guaranteed_holds) {
    return blocked.largest->request.ticket;
  }
  // Every command that holds something waits, so a nested reservation is
  // waiting for one that waits for it.
  if (blocked.nested != nullptr && blocked.tenants == blocked.committed &&
      (blocked.committed.size() > 1 || blocked.shut_out || certain)) {
    return blocked.nested->request.ticket;
  }
  if (!certain) return std::nullopt;
  return (blocked.overrun ? blocked.overrun : blocked.largest)->request.ticket;
}

}  // namespace npud::core
