#include "daemon/scheduler/core/admission.h"

#include <algorithm>
#include <utility>

#include "daemon/scheduler/core/columns.h"
#include "daemon/scheduler/core/deadlock.h"
#include "daemon/scheduler/core/passing.h"
#include "daemon/scheduler/core/slices.h"
#include "daemon/scheduler/core/swapping.h"

namespace npud::core {
namespace {

// Creations are serial, so evicting further ahead than this would only take
// contexts from clients that could still use them.
constexpr int kLookAhead = 2;

Step Waits(Waiter& waiter, Wait wait) {
  waiter.wait = wait;
  return {};
}

Decision To(const Request& request, Decision::Type type, SlotId slot = {}) {
  return {.type = type,
          .holder = request.holder,
          .ticket = request.ticket,
          .slot = slot};
}

}  // namespace

Decision Deny(State& state, State::Queue::iterator waiter, Denial denial) {
  Decision decision = To(waiter->request, Decision::Type::kDeny);
  decision.denial = denial;
  state.observer->OnAnswered(waiter->request, denial);
  state.Withdraw(waiter);
  return decision;
}

Decision GrantLease(State& state, State::Queue::iterator waiter, SlotId slot) {
  const Request& request = waiter->request;
  state.ledger.AddLease(request.ticket, {.holder = request.holder,
                                         .tenant = request.tenant,
                                         .slot = slot,
                                         .client = request.origin.owner.get(),
                                         .more_follows = request.more_follows});
  ++state.grants;
  const Decision decision = To(request, Decision::Type::kLease, slot);
  state.Dequeue(waiter);
  return decision;
}

Admission::Admission(State& state, Clock& clock)
    : state_(state),
      ledger_(state.ledger),
      clock_(clock),
      committed_(ledger_.CommittedTenants()),
      exclusive_(ledger_.ExclusiveTenant()),
      free_(state.Capacity() - ledger_.Used()),
      available_(state.Capacity() - ledger_.Committed()) {
  for (const auto& [id, slot] : ledger_.slots) {
    evicting_ += slot.leaving() && IsUnreserved(slot);
    if (slot.kind == Kind::kPinned && slot.firm()) pinning_.insert(slot.tenant);
    if (slot.kind != Kind::kGated && slot.stays()) {
      residents_.emplace_back(Name(slot.holder, slot.key), id);
    }
  }
  std::ranges::sort(residents_);
  for (const Waiter& waiter : state.queue) {
    if (!waiter.slot || waiter.refused()) continue;
    const bool upcoming =
        ledger_.slots.at(*waiter.slot).state < Slot::State::kCreating;
    upcoming_ += upcoming ? 1 : 0;
    gated_creation_ |=
        waiter.request.kind == Kind::kGated &&
        (upcoming || (state.turn && state.turn->slot == waiter.slot));
  }
}

Step Admission::Walk() {
  for (auto it = state_.queue.begin(); it != state_.queue.end(); ++it) {
    if (it->request.kind == Kind::kTurn) it->wait = Wait::kTurn;
    if (it->request.kind == Kind::kTurn || it->stopped) continue;
    if (!it->slot) {
      if (Step step = Consider(it); step.changed) return step;
    }
    if (it->passable_while) {
      passable_ahead_ = true;
    } else if (!it->misfit && !LacksPin(it->request)) {
      anyone_ahead_ = true;
      exclusive_ahead_ |= it->request.exclusive;
    }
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

Step Admission::Consider(Position waiter) {
  const Request& request = waiter->request;
  if (state_.mode == Mode::kPaused ||
      (state_.mode == Mode::kDraining && !committed_.contains(request.tenant) &&
       !IsUnderWay(state_, request))) {
    return Waits(*waiter, Wait::kDevice);
  }
  if (const auto denial = Hopeless(request)) {
    return Deny(state_, waiter, *denial);
  }
  if (LacksPin(request)) return Waits(*waiter, Wait::kHeadroom);
  if (waiter->misfit && !clock_.Reached(waiter->retry_at)) {
    return Waits(*waiter, Wait::kTurn);
  }
  if (exclusive_.value_or(request.tenant) != request.tenant ||
      (exclusive_ahead_ && !MayPass(request.tenant))) {
    return Waits(*waiter, Wait::kExclusive);
  }
  if (!HasTenancy(request.tenant)) return AwaitTenancy(*waiter);
  if (request.kind == Kind::kReservation) return ConsiderReservation(waiter);

  const std::optional<SlotId> resident = FindResident(request);
  if (!resident) return ConsiderSlot(waiter);
  if (ledger_.slots.at(*resident).state != Slot::State::kLive) {
    return Waits(*waiter, Wait::kTurn);
  }
  if (wanted_.contains(*resident)) return Waits(*waiter, Wait::kSlot);
  return GrantLease(state_, waiter, *resident);
}

std::optional<Denial> Admission::Hopeless(const Request& request) const {
  if (request.contexts > state_.budget) return Denial::kOverBudget;
  if (!request.may_create && !FindResident(request)) return Denial::kNotLoaded;
  if (!LacksPin(request)) return std::nullopt;
  // It would keep the device from the clients that it waits for.
  if (state_.policy.max_tenants > 0 &&
      ledger_.FirmTenants().contains(request.tenant))
    return Denial::kTooManyPins;
  const auto own = std::ranges::count_if(ledger_.slots, [&](const auto& entry) {
    const Slot& slot = entry.second;
    return slot.kind == Kind::kPinned && slot.firm() &&
           slot.origin.owner == request.origin.owner;
  });
  return own < MostPins() ? std::nullopt : std::optional(Denial::kTooManyPins);
}

bool Admission::LacksPin(const Request& request) const {
  return request.kind == Kind::kPinned && !FindResident(request) &&
         ledger_.Pins() >= MostPins();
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

Step Admission::AwaitTenancy(Waiter& waiter) {
  waiter.wait = Wait::kTenancy;
  if (std::exchange(tenancy_ahead_, true)) return {};
  // Jobs are short, so a tenant between two of them gives way to other jobs.
  const auto is_job = [](const Waiter& w) { return w.request.is_lease(); };
  if (std::ranges::all_of(state_.queue, is_job)) {
    const std::set<TenantId> active = ledger_.ActiveTenants();
    const auto idle = [&](const auto& t) { return !active.contains(t.first); };
    if (std::erase_if(state_.active_since, idle) > 0) return Step::Changed();
  }
  if (auto revoke = RevokeOne(
          ledger_, [this](const Lease& l) { return IsOverdue(l.tenant); })) {
    return revoke;
  }
  // Any other tenant will leave by itself.
  if (std::ssize(committed_) < state_.policy.max_tenants) return {};
  for (const TenantId tenant : committed_) {
    if (Step step = SwapOutCommand(waiter, tenant, Eviction::kTenancy);
        step.changed) {
      return step;
    }
  }
  return {};
}

Step Admission::SwapOutCommand(const Waiter& waiter, TenantId tenant,
                               Eviction reason) {
  if (ledger_.FirmTenants().contains(tenant)) return {};
  return Swapping(state_, clock_, waiter)
      .TakeAll([=](SlotId, const Slot& s) { return s.tenant == tenant; },
               reason);
}

Step Admission::ConsiderSlot(Position waiter) {
  const Request& request = waiter->request;
  const TenantId tenant = request.tenant;
  const int reserved = ledger_.Reserved(tenant);
  if (reserved > 0 && ledger_.FirmSlotsOf(tenant) < reserved) {
    if (ledger_.SlotsOf(tenant) < reserved || free_ > 0) {
      return GrantSlot(waiter);
    }
    // What the tenant could give up fills its reservation.
    waiter->wait = Wait::kSlot;
    const bool leaving = std::ranges::any_of(ledger_.slots, [&](const auto& s) {
      return s.second.tenant == tenant && s.second.leaving();
    });
    if (leaving) return {};
    return Reclaim(
        *waiter, 1, [&](SlotId, const Slot& s) { return s.tenant == tenant; },
        /*may_swap=*/true);
  }

  if (request.kind == Kind::kCached) {
    const Name name(request.holder, request.key);
    if (available_ < 1 || std::ranges::count(coming_, name) > 0) {
      return Waits(*waiter, Wait::kSlot);
    }
    if (upcoming_ < kLookAhead) coming_.push_back(name);
    return free_ > 0 ? GrantSlot(waiter) : MakeRoom(*waiter, 1);
  }

  const bool gated = request.kind == Kind::kGated;
  if (gated && state_.Capacity() <= ledger_.Committed() &&
      LeavesItselfNoRoom(state_, request)) {
    return Deny(state_, waiter, Denial::kStalled);
  }
  const bool lasting = MayStayForEver(
      state_, {.kind = request.kind, .swappable = request.swappable});
  if (available_ < 1 || (lasting && reservation_ahead_ && !MayPass(tenant)))
    return Waits(*waiter, Wait::kHeadroom);
  available_ -= request.swappable ? 0 : 1;
  if (gated &&
      (gated_creation_ || SeniorIsGrowing(state_, request.holder, clock_))) {
    ++upcoming_;
    short_of_room_ahead_ |= free_ <= 0;
    return Waits(*waiter, free_-- > 0 ? Wait::kTurn : Wait::kSlot);
  }
  return free_ > 0 ? GrantSlot(waiter) : MakeRoom(*waiter, 1);
}

int Admission::KeptBy(const std::set<TenantId>& tenants) const {
  int kept = 0;
  for (const TenantId tenant : tenants) {
    const auto slots = std::ranges::count_if(ledger_.slots, [&](auto& entry) {
      return entry.second.tenant == tenant &&
             MayStayForEver(state_, entry.second);
    });
    kept += std::max(static_cast<int>(slots), ledger_.Reserved(tenant));
  }
  return kept;
}

bool Admission::LetsOthersPass(
    Waiter& waiter, const std::set<TenantId>& holders,
    absl::FunctionRef<bool(const std::set<TenantId>&)> keep_out) {
  // Each of a row of them would otherwise bar the way in its turn.
  const bool impatient = passable_ahead_ && waiter.times_passed == 0;
  UpdatePassing(waiter, holders, keep_out,
                impatient ? absl::ZeroDuration() : state_.policy.patience,
                clock_);
  return waiter.passable_while.has_value();
}

Step Admission::ConsiderReservation(Position waiter) {
  const Request& request = waiter->request;
  if (request.exclusive) return ConsiderExclusive(waiter);
  // How much the reservation adds to what its tenant is charged already.
  const int reserved = ledger_.Reserved(request.tenant);
  const auto beyond = [&](int taken) {
    return std::max(0, request.contexts - std::max(reserved, taken));
  };
  const int commits = beyond(ledger_.FirmSlotsOf(request.tenant));
  if (commits == 0) return GrantReservation(waiter);
  if (reservation_ahead_ && !MayPass(request.tenant))
    return Waits(*waiter, Wait::kHeadroom);

  std::set<TenantId> holders = committed_;
  holders.insert(pinning_.begin(), pinning_.end());
  holders.erase(request.tenant);
  const auto keep_out = [&](const std::set<TenantId>& tenants) {
    return request.contexts > state_.Capacity() - KeptBy(tenants);
  };
  const bool passable = LetsOthersPass(*waiter, holders, keep_out);
  if (keep_out(holders) || commits > available_) {
    reservation_ahead_ |= !passable;
    waiter->wait = Wait::kHeadroom;
    if (commits > available_) return {};
    return Swapping(state_, clock_, *waiter)
        .TakeWholeProgram(
            [&](SlotId, const Slot& s) { return holders.contains(s.tenant); },
            Eviction::kRoom);
  }
  available_ -= commits;
  const int needed = beyond(ledger_.SlotsOf(request.tenant));
  return needed <= std::max(free_, 0) ? GrantReservation(waiter)
                                      : MakeRoom(*waiter, needed);
}

Step Admission::ConsiderExclusive(Position waiter) {
  const TenantId tenant = waiter->request.tenant;
  waiter->wait = Wait::kExclusive;
  std::set<TenantId> holders = committed_;
  holders.erase(tenant);
  LetsOthersPass(*waiter, holders,
                 [](const std::set<TenantId>& some) { return !some.empty(); });
  if (anyone_ahead_ && !MayPass(tenant)) return {};
  // Programs are swapped out, and then pins broken, only once nothing else
  // stands in the way.
  std::set<TenantId> firm = ledger_.FirmTenants();
  firm.erase(tenant);
  for (const TenantId holder : waiter->passable_while.value_or(holders)) {
    if (firm.contains(holder)) return {};
  }
  for (const TenantId holder : holders) {
    if (Step step = SwapOutCommand(*waiter, holder, Eviction::kExclusive);
        step.changed) {
      return step;
    }
  }
  if (!holders.empty()) return {};

  bool alone = true;
  for (auto& [id, slot] : ledger_.slots) {
    if (slot.tenant == tenant && !slot.ending()) continue;
    alone = false;
    if (slot.state == Slot::State::kLive && slot.stays()) {
      slot.Evict(Eviction::kExclusive);
      return Step::Changed();
    }
  }
  const auto foreign = [tenant](const Lease& l) { return l.tenant != tenant; };
  if (auto revoke = RevokeOne(ledger_, foreign)) return revoke;
  for (const auto& [ticket, lease] : ledger_.leases) alone &= !foreign(lease);
  return alone ? GrantReservation(waiter) : Step();
}

Step Admission::MakeRoom(Waiter& waiter, int needed) {
  waiter.wait = Wait::kSlot;
  free_ -= needed;
  const bool first = !std::exchange(short_of_room_ahead_, true);
  const int missing = std::min(needed, -(free_ + evicting_));
  const bool too_early =
      waiter.request.kind != Kind::kReservation && upcoming_++ >= kLookAhead;
  if (missing <= 0 || too_early) return {};
  return Reclaim(
      waiter, missing,
      [this](SlotId, const Slot& s) { return IsUnreserved(s); }, first);
}

// Takes the context that costs least to lose, or asks for `count` busy ones.
Step Admission::Reclaim(Waiter& waiter, int count, SlotFilter filter,
                        bool may_swap) {
  const Request& request = waiter.request;
  const bool partitions = state_.policy.partitions;
  const std::optional<SlotId> idle = IdleVictim(state_, filter);
  Swapping swapping(state_, clock_, waiter);
  if (may_swap && !partitions) {
    const Step step =
        swapping.TakeIdle(filter, idle ? ledger_.slots.at(*idle).last_used
                                       : absl::InfiniteFuture());
    if (step.changed) return step;
  }
  if (idle) {
    ledger_.slots.at(*idle).Evict(Eviction::kRoom);
    return Step::Changed();
  }

  int own = 0;
  bool cached = false;
  bool swappable = false;
  for (const auto& [id, slot] : ledger_.slots) {
    if (slot.holder == request.holder && slot.can_swap()) {
      ++own;
    } else if (slot.stays() && !slot.firm() && filter(id, slot)) {
      (slot.swappable ? swappable : cached) = true;
    }
  }
  if (cached) {
    if (Step step = ReclaimBusy(count, filter); step.changed) return step;
  }
  if (!may_swap || swapping.undecided()) return {};
  if (partitions) {
    const Step step = swapping.TakeWholeProgram(filter, Eviction::kRoom);
    if (step.changed) return step;
  }
  const bool others_can_give = cached || (swappable && !partitions);
  // One that never fits gains little by waiting for the last few slots.
  const int enough = request.working_set > state_.budget ? state_.budget * 3 / 4
                                                         : request.working_set;
  if (own > 0 && (own >= enough || !others_can_give)) {
    if (std::exchange(waiter.swapping_own, true)) return {};
    return To(request, Decision::Type::kSwapOwn);
  }
  return cached || partitions ? Step() : swapping.TakeBusy(filter);
}

Step Admission::ReclaimBusy(int count, SlotFilter filter) {
  for (; count > 0; --count) {
    const auto busy = BusyVictim(ledger_, [&](SlotId id, const Slot& slot) {
      return !wanted_.contains(id) && filter(id, slot) &&
             clock_.Reached(slot.since + state_.policy.quantum);
    });
    if (!busy) break;
    wanted_.insert(*busy);
  }
  if (wanted_.empty()) return {};
  return RevokeOne(ledger_,
                   [this](const Lease& l) { return wanted_.contains(l.slot); });
}

Step Admission::GrantSlot(Position waiter) {
  const Request& request = waiter->request;
  const bool gated = request.kind == Kind::kGated;
  const SlotId id = state_.AddSlot(
      request, gated ? Slot::State::kPrepared : Slot::State::kPreparing,
      clock_.now());
  waiter->slot = id;
  waiter->wait = Wait::kTurn;
  if (!gated) return To(request, Decision::Type::kPrepare, id);
  OnProgramGranted(state_, *waiter, clock_.now());
  return Step::Changed();
}

Step Admission::GrantReservation(Position waiter) {
  const Request& request = waiter->request;
  ledger_.reservations[request.ticket] = request;
  state_.observer->OnAnswered(request, std::nullopt);
  const Decision decision = To(request, Decision::Type::kReserved);
  state_.Dequeue(waiter);
  return decision;
}

bool Admission::IsUnreserved(const Slot& slot) const {
  const int reserved = ledger_.Reserved(slot.tenant);
  return reserved == 0 || ledger_.SlotsOf(slot.tenant) > reserved;
}

}  // namespace npud::core
