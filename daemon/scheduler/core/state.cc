#include "daemon/scheduler/core/state.h"

#include <utility>

namespace npud::core {

SlotId State::AddSlot(const Request& request, Slot::State state,
                      absl::Time now) {
  const SlotId id{next_slot++};
  ledger.slots[id] = {.holder = request.holder,
                      .tenant = request.tenant,
                      .origin = request.origin,
                      .kind = request.kind,
                      .key = request.key,
                      .columns = request.columns,
                      .state = state,
                      .swappable = request.swappable,
                      .returning = request.returning,
                      .created = state == Slot::State::kLive,
                      .turn_began = now,
                      .since = now,
                      .last_used = now};
  if (request.kind == Kind::kGated) ++grants;
  return id;
}

State::Queue::iterator State::WaiterOf(SlotId slot) {
  return std::ranges::find(queue, std::optional(slot), &Waiter::slot);
}

void State::EndWait(Waiter& waiter) const {
  if (!waiter.reported) return;
  const Slot* slot = waiter.slot ? &ledger.slots.at(*waiter.slot) : nullptr;
  const bool served = slot != nullptr && slot->state >= Slot::State::kCreating;
  observer->OnWaited(waiter,
                     served ? slot->turn_began : absl::InfiniteFuture());
  waiter.reported.reset();
}

void State::Dequeue(Queue::iterator waiter) {
  EndWait(*waiter);
  queue.erase(waiter);
}

void State::Withdraw(Queue::iterator waiter) {
  const std::optional<SlotId> id = waiter->slot;
  Dequeue(waiter);
  if (!id) return;
  Slot& slot = ledger.slots.at(*id);
  if (slot.kind == Kind::kGated) {
    if (slot.state == Slot::State::kPrepared) Erase(*id);
  } else if (slot.kind == Kind::kPinned ||
             slot.state < Slot::State::kCreating) {
    slot.Evict(Eviction::kDiscarded);
  }
}

void State::Retract(Waiter& waiter) {
  const SlotId id = *std::exchange(waiter.slot, std::nullopt);
  if (waiter.request.kind == Kind::kGated) return Erase(id);
  ledger.slots.at(id).Evict(Eviction::kRoom);
}

void State::Vacate(SlotId id) {
  for (auto it = ledger.leases.begin(); ledger.IsLeased(id);) {
    const auto& [ticket, lease] = *it++;
    if (lease.slot == id) ledger.EndLease(ticket);
  }
  if (turn && turn->slot == id) turn.reset();
  if (const auto waiter = WaiterOf(id); waiter != queue.end()) {
    Dequeue(waiter);
  }
}

void State::Erase(SlotId id, bool swapped) {
  Vacate(id);
  const auto node = ledger.slots.extract(id);
  if (node.empty()) return;
  const Slot& slot = node.mapped();
  if (slot.state < Slot::State::kCreating) return;
  // A program may also destroy what npud wants, or swap to make its own room.
  Eviction reason = slot.eviction;
  if (slot.kind == Kind::kGated && !swapped) reason = Eviction::kNone;
  if (swapped && reason == Eviction::kNone) reason = Eviction::kRoom;
  if (slot.created) observer->OnFreed(id, slot, reason, swapped);
  // The driver has more room now.
  for (Waiter& waiter : queue) {
    waiter.swapping_own &= waiter.request.holder != slot.holder;
    // The end of a misfit's own slot must not bring it straight back.
    if (waiter.misfit && slot.state == Slot::State::kEvicting) continue;
    waiter.retry_at = absl::InfinitePast();
  }
}

}  // namespace npud::core
