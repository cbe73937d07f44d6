#include "daemon/core/state.h"

namespace npud::core {

SlotId State::AddSlot(const Request& request, Slot::State state,
                      absl::Time now) {
  const SlotId id{next_slot++};
  ledger.slots[id] = {.holder = request.holder,
                      .tenant = request.tenant,
                      .kind = request.kind,
                      .key = request.key,
                      .columns = request.columns,
                      .state = state,
                      .since = now,
                      .last_used = now};
  if (request.kind != Kind::kCached) last_active[request.holder] = now;
  if (request.kind == Kind::kGated) ++totals.grants;
  return id;
}

void State::AddReservation(const Request& request, absl::Time now) {
  ledger.reservations[request.ticket] = request;
  last_active[request.holder] = now;
}

State::Queue::iterator State::WaiterOf(SlotId slot) {
  return std::ranges::find(queue, std::optional(slot), &Waiter::slot);
}

void State::Withdraw(Queue::iterator waiter, absl::Time now) {
  const std::optional<SlotId> id = waiter->slot;
  queue.erase(waiter);
  if (!id) return;
  Slot& slot = ledger.slots.at(*id);
  if (slot.kind == Kind::kGated) {
    if (slot.state == Slot::State::kPrepared) Erase(*id, now);
  } else if (slot.kind == Kind::kPinned ||
             slot.state < Slot::State::kCreating) {
    slot.doomed = true;
  }
}

void State::Vacate(SlotId id) {
  for (auto it = ledger.leases.begin(); ledger.IsLeased(id);) {
    const auto& [ticket, lease] = *it++;
    if (lease.slot == id) ledger.EndLease(ticket);
  }
  if (turn && turn->slot == id) turn.reset();
  if (const auto waiter = WaiterOf(id); waiter != queue.end()) {
    queue.erase(waiter);
  }
}

void State::Erase(SlotId id, absl::Time now) {
  Vacate(id);
  const auto node = ledger.slots.extract(id);
  if (node.empty()) return;
  const Slot& slot = node.mapped();
  if (slot.kind != Kind::kCached) last_active[slot.holder] = now;
  if (slot.state < Slot::State::kCreating) return;
  // The driver has more room now.
  for (Waiter& waiter : queue) {
    // The end of a misfit's own slot must not bring it straight back.
    if (waiter.misfit && slot.state == Slot::State::kEvicting) continue;
    waiter.retry_at = absl::InfinitePast();
  }
}

}  // namespace npud::core
