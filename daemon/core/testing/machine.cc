#include "daemon/core/testing/machine.h"

#include <algorithm>
#include <utility>

namespace npud::core {
namespace {

Request Of(int who, Kind kind) {
  return {.holder = static_cast<HolderId>(who),
          .tenant = static_cast<TenantId>(who),
          .kind = kind};
}

}  // namespace

Request Job(int who, const std::string& key) {
  Request request = Of(who, Kind::kCached);
  request.key = key;
  return request;
}

Request Pin(int who) {
  Request request = Job(who, "pin");
  request.kind = Kind::kPinned;
  return request;
}

Request Gated(int who) { return Of(who, Kind::kGated); }

Request Swappable(int who, int working_set) {
  Request request = Gated(who);
  request.swappable = true;
  request.working_set = working_set;
  return request;
}

Request Reserve(int who, int contexts) {
  Request request = Of(who, Kind::kReservation);
  request.contexts = contexts;
  return request;
}

Request Exclusive(int who) {
  Request request = Reserve(who, 0);
  request.exclusive = true;
  return request;
}

Request As(uint32_t user, Request request) {
  request.user = user;
  return request;
}

Request Within(int tenant, Request request) {
  request.tenant = static_cast<TenantId>(tenant);
  return request;
}

Machine::Machine(int budget, const Policy& policy) : core(policy) {
  core.SetBudget(budget);
  core.SetMode(Mode::kServing);
}

TicketId Machine::Ask(Request request) {
  const TicketId ticket{++last_ticket_};
  request.ticket = ticket;
  core.Submit(std::move(request), now);
  Settle();
  return ticket;
}

void Machine::Release(TicketId ticket) {
  held.erase(ticket);
  core.Release(ticket, now);
  Settle();
}

void Machine::Run(const Request& request) {
  const TicketId ticket = Ask(request);
  Pass(absl::Milliseconds(1));
  Release(ticket);
}

void Machine::Exit(int who) {
  core.RemoveHolder(static_cast<HolderId>(who));
  Settle();
}

void Machine::Pass(absl::Duration time) {
  const absl::Time end = now + time;
  while (std::min(core.wake_time(), created_at_) <= end) {
    now = std::min(core.wake_time(), created_at_);
    Settle();
  }
  now = end;
}

void Machine::Settle() {
  while (true) {
    if (created_at_ <= now) FinishCreation();
    const std::optional<Command> command = core.Next(now);
    if (!command) return;
    Obey(*command);
  }
}

void Machine::Obey(const Command& command) {
  switch (command.type) {
    case Command::Type::kPrepare:
      return core.Prepared(command.slot);
    case Command::Type::kCreate:
      creating_ = command;
      created_at_ = now + create_time;
      return;
    case Command::Type::kTurnExpired:
      return;
    case Command::Type::kLease:
    case Command::Type::kReserved:
    case Command::Type::kTurn:
      held[command.ticket] = command.slot;
      return grants.push_back(command.ticket);
    case Command::Type::kRevoke:
      revoked.insert(command.ticket);
      return;
    case Command::Type::kEvict:
      return Evict(command);
    case Command::Type::kReport:
      for (const auto& [id, slot] : core.ledger().slots) {
        if (slot.holder != command.holder) continue;
        core.Used(id, busy.contains(slot.holder) ? now : slot.last_used,
                  /*has_run=*/true);
      }
      return core.Reported(command.holder, now);
    case Command::Type::kSwapOwn:
      ++own_swaps;
      for (const auto& [id, slot] : core.ledger().slots) {
        if (slot.holder == command.holder && slot.can_swap())
          return core.Freed(id);
      }
      return;
    case Command::Type::kDeny:
      denials_[command.ticket] = command.denial;
      return;
  }
}

void Machine::Evict(const Command& command) {
  if (busy.contains(command.holder) &&
      command.if_idle_for > absl::ZeroDuration())
    return core.Kept(command.slot, now);
  evictions.push_back(core.ledger().slots.at(command.slot).eviction);
  core.Freed(command.slot);
}

void Machine::FinishCreation() {
  const Command command = *std::exchange(creating_, std::nullopt);
  created_at_ = absl::InfiniteFuture();
  const Slot& slot = core.ledger().slots.at(command.slot);
  if (const auto it = refusals.find(slot.columns); it != refusals.end()) {
    return core.Refused(command.slot, it->second, now);
  }
  core.Created(command.slot, now);
  if (slot.kind != Kind::kGated) return;
  held[command.ticket] = command.slot;
  grants.push_back(command.ticket);
}

std::optional<Denial> Machine::Denied(TicketId ticket) const {
  const auto it = denials_.find(ticket);
  return it == denials_.end() ? std::nullopt : std::optional(it->second);
}

std::optional<Wait> Machine::WaitsFor(TicketId ticket) const {
  for (const Waiter& waiter : core.queue()) {
    if (waiter.request.ticket == ticket) return waiter.wait;
  }
  return std::nullopt;
}

std::multiset<std::string> Machine::Keys() const {
  std::multiset<std::string> keys;
  for (const auto& [id, slot] : core.ledger().slots) keys.insert(slot.key);
  return keys;
}

}  // namespace npud::core
