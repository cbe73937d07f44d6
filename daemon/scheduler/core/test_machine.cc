#include "daemon/scheduler/core/test_machine.h"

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

Request Pin(int who, const std::string& key) {
  static auto& owners = *new std::map<int, std::shared_ptr<Owner>>;
  Request request = Job(who, key);
  request.origin.owner =
      owners.emplace(who, std::make_shared<Owner>()).first->second;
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
    const std::optional<Decision> decision = core.Next(now);
    if (!decision) return;
    Obey(*decision);
  }
}

void Machine::Obey(const Decision& decision) {
  switch (decision.type) {
    case Decision::Type::kPrepare:
      return core.Prepared(decision.slot);
    case Decision::Type::kCreate:
      creating_ = decision;
      created_at_ = now + create_time;
      return;
    case Decision::Type::kTurnExpired:
      return;
    case Decision::Type::kLease:
    case Decision::Type::kReserved:
    case Decision::Type::kTurn:
      held[decision.ticket] = decision.slot;
      return grants.push_back(decision.ticket);
    case Decision::Type::kRevoke:
      revoked.insert(decision.ticket);
      return;
    case Decision::Type::kEvict:
      return Evict(decision);
    case Decision::Type::kReport:
      for (const auto& [id, slot] : core.ledger().slots) {
        if (slot.holder != decision.holder) continue;
        core.Used(id, busy.contains(slot.holder) ? now : slot.last_used,
                  /*has_run=*/true);
      }
      return core.Reported(decision.holder, now);
    case Decision::Type::kSwapOwn:
      ++own_swaps;
      for (const auto& [id, slot] : core.ledger().slots) {
        if (slot.holder == decision.holder && slot.can_swap())
          return core.Freed(id);
      }
      return;
    case Decision::Type::kDeny:
      denials_[decision.ticket] = decision.denial;
      return;
  }
}

void Machine::Evict(const Decision& decision) {
  if (busy.contains(decision.holder) &&
      decision.if_idle_for > absl::ZeroDuration())
    return core.Kept(decision.slot, now);
  evictions.push_back(core.ledger().slots.at(decision.slot).eviction);
  core.Freed(decision.slot);
}

void Machine::FinishCreation() {
  const Decision decision = *std::exchange(creating_, std::nullopt);
  created_at_ = absl::InfiniteFuture();
  const Slot& slot = core.ledger().slots.at(decision.slot);
  if (const auto it = refusals.find(slot.columns); it != refusals.end()) {
    return core.Refused(decision.slot, it->second, now);
  }
  core.Created(decision.slot, now);
  ++creations_;
  if (slot.kind != Kind::kGated) return;
  held[decision.ticket] = decision.slot;
  grants.push_back(decision.ticket);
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
