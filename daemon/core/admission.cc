#include "daemon/core/admission.h"

#include <algorithm>
#include <utility>

namespace npud::core {
namespace {

// Creations are serial, so evicting further ahead than this would only take
// contexts from clients that could still use them.
constexpr int kLookAhead = 2;

Admission::Step Waits(Waiter& waiter, Wait wait) {
  waiter.wait = wait;
  return {};
}

Admission::Step Changed() {
  Admission::Step step;
  step.changed = true;
  return step;
}

Command To(const Request& request, Command::Type type, SlotId slot = {}) {
  return {.type = type,
          .holder = request.holder,
          .ticket = request.ticket,
          .slot = slot};
}

}  // namespace

Command Deny(State& state, State::Queue::iterator waiter, Denial denial,
             absl::Time now) {
  Command command = To(waiter->request, Command::Type::kDeny);
  command.denial = denial;
  state.Withdraw(waiter, now);
  return command;
}

Command GrantLease(State& state, State::Queue::iterator waiter, SlotId slot) {
  const Request& request = waiter->request;
  state.ledger.AddLease(request, slot);
  ++state.totals.grants;
  const Command command = To(request, Command::Type::kLease, slot);
  state.queue.erase(waiter);
  return command;
}

Admission::Admission(State& state, Clock& clock)
    : state_(state),
      ledger_(state.ledger),
      clock_(clock),
      holds_(state, clock),
      committed_(ledger_.CommittedTenants()),
      exclusive_(ledger_.ExclusiveTenant()),
      free_(state.Capacity() - ledger_.Used()),
      available_(state.Capacity() - ledger_.Committed()) {
  for (const auto& [id, slot] : ledger_.slots) {
    evicting_ += slot.leaving() && IsUnreserved(slot);
    if (slot.kind == Kind::kPinned && slot.firm()) pinning_.insert(slot.tenant);
    if (slot.kind != Kind::kGated && !slot.doomed) {
      residents_.emplace_back(Name(slot.holder, slot.key), id);
    }
  }
  std::ranges::sort(residents_);
  for (const Waiter& waiter : state.queue) {
    upcoming_ += waiter.slot && !waiter.refused() &&
                 ledger_.slots.at(*waiter.slot).state < Slot::State::kCreating;
  }
}

Admission::Step Admission::Walk() {
  for (auto it = state_.queue.begin(); it != state_.queue.end(); ++it) {
    if (!it->slot) {
      if (Step step = Consider(it); step.changed) return step;
    }
    anyone_ahead_ = true;
    exclusive_ahead_ |= it->request.exclusive;
  }
  return {};
}

std::optional<SlotId> Admission::FindResident(const Request& request) const {
  if (request.kind == Kind::kGated) return std::nullopt;
  const Name name(request.holder, request.key);
  const auto it =
      std::ranges::lower_bound(residents_, name, {}, &Resident::first);
  if (it == residents_.end() || it->first != name) return std::nullopt;
  return it->second;
}

Admission::Step Admission::Consider(Position waiter) {
  const Request& request = waiter->request;
  if (state_.mode == Mode::kPaused || (state_.mode == Mode::kDraining &&
                                       !committed_.contains(request.tenant))) {
    return Waits(*waiter, Wait::kDevice);
  }
  if (const auto denial = Hopeless(request)) {
    return Deny(state_, waiter, *denial, clock_.now());
  }
  if (waiter->misfit && !clock_.Reached(waiter->retry_at)) {
    return Waits(*waiter, Wait::kTurn);
  }
  if (exclusive_.value_or(request.tenant) != request.tenant ||
      (exclusive_ahead_ && !MayPass(request.tenant))) {
    return Waits(*waiter, Wait::kExclusive);
  }
  if (!HasTenancy(request.tenant)) {
    waiter->wait = Wait::kTenancy;
    if (std::exchange(tenancy_ahead_, true)) return {};
    return RevokeOne(ledger_,
                     [this](const Lease& l) { return IsOverdue(l.tenant); });
  }
  if (request.kind == Kind::kReservation) return ConsiderReservation(waiter);

  const std::optional<SlotId> resident = FindResident(request);
  if (!resident) return ConsiderSlot(waiter);
  if (ledger_.slots.at(*resident).state != Slot::State::kLive) {
    return Waits(*waiter, Wait::kTurn);
  }
  if (draining_.contains(*resident)) return Waits(*waiter, Wait::kSlot);
  return GrantLease(state_, waiter, *resident);
}

std::optional<Denial> Admission::Hopeless(const Request& request) const {
  if (request.contexts > state_.budget) return Denial::kOverBudget;
  if (request.may_create && request.kind != Kind::kPinned) return std::nullopt;
  if (FindResident(request)) return std::nullopt;
  if (!request.may_create) return Denial::kNotLoaded;
  if (ledger_.Pins() >= state_.budget - state_.policy.guaranteed_holds) {
    return Denial::kTooManyPins;
  }
  return std::nullopt;
}

bool Admission::MayPass(TenantId tenant) const {
  return committed_.contains(tenant) || pinning_.contains(tenant);
}

bool Admission::HasTenancy(TenantId tenant) {
  const int cap = state_.policy.max_tenants;
  if (cap == 0) return true;
  if (state_.active_since.contains(tenant)) {
    const bool contested =
        tenancy_ahead_ || std::ssize(state_.active_since) > cap;
    return !contested || !IsOverdue(tenant);
  }
  return std::ssize(state_.active_since) < cap;
}

bool Admission::IsOverdue(TenantId tenant) {
  return !committed_.contains(tenant) &&
         clock_.Reached(state_.active_since.at(tenant) + state_.policy.quantum);
}

Admission::Step Admission::ConsiderSlot(Position waiter) {
  const Request& request = waiter->request;
  const TenantId tenant = request.tenant;
  const int reserved = ledger_.Reserved(tenant);
  if (reserved > 0 && ledger_.FirmSlotsOf(tenant) < reserved) {
    if (ledger_.SlotsOf(tenant) < reserved || free_ > 0) {
      return GrantSlot(waiter);
    }
    // The tenant's own cached contexts fill its reservation.
    waiter->wait = Wait::kSlot;
    const bool leaving = std::ranges::any_of(ledger_.slots, [&](const auto& s) {
      return s.second.tenant == tenant && s.second.leaving();
    });
    if (leaving) return {};
    return Reclaim(1,
                   [&](SlotId, const Slot& s) { return s.tenant == tenant; });
  }

  if (request.kind == Kind::kCached) {
    const Name name(request.holder, request.key);
    if (available_ < 1 || std::ranges::count(coming_, name) > 0) {
      return Waits(*waiter, Wait::kSlot);
    }
    if (upcoming_ < kLookAhead) coming_.push_back(name);
  } else {
    if ((firm_ahead_ && !MayPass(tenant)) ||
        !holds_.Admits(request, available_)) {
      firm_ahead_ = true;
      return Waits(*waiter, Wait::kHeadroom);
    }
    --available_;
  }
  return free_ > 0 ? GrantSlot(waiter) : MakeRoom(*waiter, 1);
}

Admission::Step Admission::ConsiderReservation(Position waiter) {
  const Request& request = waiter->request;
  if (request.exclusive) return ConsiderExclusive(waiter);
  // How much the reservation adds to what its tenant is charged already.
  const int reserved = ledger_.Reserved(request.tenant);
  const auto beyond = [&](int taken) {
    return std::max(0, request.contexts - std::max(reserved, taken));
  };
  const int commits = beyond(ledger_.FirmSlotsOf(request.tenant));
  if (commits == 0) return GrantReservation(waiter);
  if ((firm_ahead_ && !MayPass(request.tenant)) || commits > available_) {
    firm_ahead_ = true;
    return Waits(*waiter, Wait::kHeadroom);
  }
  available_ -= commits;
  const int needed = beyond(ledger_.SlotsOf(request.tenant));
  return needed <= std::max(free_, 0) ? GrantReservation(waiter)
                                      : MakeRoom(*waiter, needed);
}

Admission::Step Admission::ConsiderExclusive(Position waiter) {
  const TenantId tenant = waiter->request.tenant;
  waiter->wait = Wait::kExclusive;
  // Pins are broken only once nothing else stands in the way.
  const bool committed = committed_.contains(tenant);
  if (committed_.size() > (committed ? 1 : 0)) return {};
  if (anyone_ahead_ && !MayPass(tenant)) return {};

  bool alone = true;
  for (auto& [id, slot] : ledger_.slots) {
    if (slot.tenant == tenant && !slot.ending()) continue;
    alone = false;
    if (slot.state == Slot::State::kLive && !std::exchange(slot.doomed, true)) {
      return Changed();
    }
  }
  const auto foreign = [tenant](const Lease& l) { return l.tenant != tenant; };
  if (auto revoke = RevokeOne(ledger_, foreign)) return revoke;
  for (const auto& [ticket, lease] : ledger_.leases) alone &= !foreign(lease);
  return alone ? GrantReservation(waiter) : Step();
}

Admission::Step Admission::MakeRoom(Waiter& waiter, int needed) {
  waiter.wait = Wait::kSlot;
  free_ -= needed;
  const int missing = std::min(needed, -(free_ + evicting_));
  const bool too_early =
      waiter.request.kind != Kind::kReservation && upcoming_++ >= kLookAhead;
  if (missing <= 0 || too_early) return {};
  return Reclaim(missing,
                 [this](SlotId, const Slot& s) { return IsUnreserved(s); });
}

// Evicts an idle context, or else asks for `count` busy ones.
Admission::Step Admission::Reclaim(int count, SlotFilter filter) {
  if (const auto idle = IdleVictim(state_, filter)) {
    ledger_.slots.at(*idle).doomed = true;
    return Changed();
  }
  for (; count > 0; --count) {
    const auto busy = BusyVictim(ledger_, [&](SlotId id, const Slot& slot) {
      return !draining_.contains(id) && filter(id, slot) &&
             clock_.Reached(slot.since + state_.policy.quantum);
    });
    if (!busy) break;
    draining_.insert(*busy);
  }
  if (draining_.empty()) return {};
  return RevokeOne(
      ledger_, [this](const Lease& l) { return draining_.contains(l.slot); });
}

Admission::Step Admission::GrantSlot(Position waiter) {
  const Request& request = waiter->request;
  const bool gated = request.kind == Kind::kGated;
  const SlotId id = state_.AddSlot(
      request, gated ? Slot::State::kPrepared : Slot::State::kPreparing,
      clock_.now());
  waiter->slot = id;
  waiter->wait = Wait::kTurn;
  return gated ? Changed() : To(request, Command::Type::kPrepare, id);
}

Admission::Step Admission::GrantReservation(Position waiter) {
  const Request& request = waiter->request;
  state_.AddReservation(request, clock_.now());
  const Command command = To(request, Command::Type::kReserved);
  state_.queue.erase(waiter);
  return command;
}

bool Admission::IsUnreserved(const Slot& slot) const {
  const int reserved = ledger_.Reserved(slot.tenant);
  return reserved == 0 || ledger_.SlotsOf(slot.tenant) > reserved;
}

}  // namespace npud::core
