#include "daemon/scheduler/core/deadlock.h"

#include <algorithm>
#include <set>

namespace npud::core {

bool LeavesItselfNoRoom(const State& state, const Request& request) {
  // First, since the whole queue asks this and the rest walks the queue again.
  if (std::ranges::none_of(state.ledger.slots, [&](const auto& entry) {
        const Slot& slot = entry.second;
        return slot.holder == request.holder && slot.firm() && !slot.swappable;
      })) {
    return false;
  }
  std::set<HolderId> waiting;
  for (const Waiter& waiter : state.queue) {
    if (waiter.request.tenant == request.tenant && !waiter.slot)
      waiting.insert(waiter.request.holder);
  }
  int of_command = 0;
  for (const auto& [id, slot] : state.ledger.slots) {
    if (slot.firm() && !slot.swappable && waiting.contains(slot.holder))
      ++of_command;
  }
  return state.ledger.Ending() == 0 &&
         (state.ledger.Reserved(request.tenant) > 0 ||
          of_command >= state.budget);
}

std::optional<TicketId> FindNestedDeadlock(const State& state) {
  if (state.mode == Mode::kPaused || state.ledger.Ending() > 0)
    return std::nullopt;
  const std::set<TenantId> firm = state.ledger.FirmTenants();
  std::set<TenantId> blocked;
  std::optional<TicketId> nested;
  for (const Waiter& waiter : state.queue) {
    const Request& request = waiter.request;
    if (waiter.slot || waiter.stopped || !firm.contains(request.tenant) ||
        (waiter.wait != Wait::kHeadroom && waiter.wait != Wait::kExclusive)) {
      continue;
    }
    blocked.insert(request.tenant);
    if (request.kind == Kind::kReservation) nested = request.ticket;
  }
  return firm.size() > 1 && blocked == firm ? nested : std::nullopt;
}

}  // namespace npud::core
