#include "daemon/scheduler/core/columns.h"

#include <algorithm>

#include "daemon/scheduler/core/swapping.h"

namespace npud::core {
namespace {

// Why a worker's context that still exists is to go, if one is.
Eviction PendingEviction(const State& state, HolderId holder) {
  if (!state.policy.partitions) return Eviction::kNone;
  for (const auto& [id, slot] : state.ledger.slots) {
    if (slot.holder == holder && slot.kind != Kind::kGated && !slot.stays() &&
        slot.state == Slot::State::kLive) {
      return slot.eviction;
    }
  }
  return Eviction::kNone;
}

// A misfit waits for a holder to finish, which may need the misfit's slot or
// tenancy to do so. So between its tries it leaves both to whoever waits.
bool SetAside(State& state, Waiter& misfit, absl::Time now) {
  if (!misfit.slot || misfit.retry_at <= now ||
      state.ledger.slots.at(*misfit.slot).state != Slot::State::kPrepared ||
      std::ranges::all_of(state.queue, [](const Waiter& other) {
        return other.slot || other.misfit;
      })) {
    return false;
  }
  state.Retract(misfit);
  return true;
}

}  // namespace

void OnColumnsRefused(State& state, Waiter& waiter) {
  for (auto& [id, slot] : state.ledger.slots) {
    if (slot.columns == waiter.request.columns) continue;
    if (slot.kind != Kind::kCached) {
      waiter.misfit |= slot.stays();
    } else if (slot.state == Slot::State::kLive) {
      slot.Evict(Eviction::kColumns);
    }
  }
}

Step HelpMisfits(State& state, Clock& clock) {
  for (Waiter& waiter : state.queue) {
    if (!waiter.misfit || waiter.stopped) continue;
    if (SetAside(state, waiter, clock.now())) return Step::Changed();
    const auto in_the_way = [&](SlotId, const Slot& slot) {
      return slot.columns != waiter.request.columns;
    };
    const Step step = Swapping(state, clock, waiter)
                          .TakeWholeProgram(in_the_way, Eviction::kColumns);
    if (step.changed) return step;
  }
  return {};
}

void EvictTogether(State& state) {
  for (auto& [id, slot] : state.ledger.slots) {
    if (slot.state == Slot::State::kLive)
      slot.Evict(PendingEviction(state, slot.holder));
  }
}

// A gate keeps its program's contexts together by itself.
bool WouldBreakOthers(const State& state, const Slot& slot) {
  return state.policy.partitions && slot.kind != Kind::kGated &&
         slot.state == Slot::State::kLive &&
         std::ranges::any_of(state.ledger.slots, [&](const auto& entry) {
           const Slot& other = entry.second;
           return other.holder == slot.holder &&
                  (other.state == Slot::State::kCreating || other.leases > 0);
         });
}

bool MustEvictFirst(const State& state, HolderId holder) {
  return PendingEviction(state, holder) != Eviction::kNone;
}

bool MayStayForEver(const State& state, const Slot& slot) {
  return slot.firm() ||
         (state.policy.partitions && slot.swappable && slot.stays());
}

}  // namespace npud::core
