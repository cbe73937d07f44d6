#include "daemon/scheduler/core/scheduler.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "daemon/scheduler/core/admission.h"
#include "daemon/scheduler/core/columns.h"
#include "daemon/scheduler/core/deadlock.h"
#include "daemon/scheduler/core/eviction.h"
#include "daemon/scheduler/core/fairness.h"
#include "daemon/scheduler/core/retirement.h"
#include "daemon/scheduler/core/slices.h"

namespace npud::core {
namespace {

constexpr absl::Duration kShortestRetry = absl::Milliseconds(20);
constexpr absl::Duration kLongestRetry = absl::Milliseconds(500);
// A stopped creator says nothing of what creations cost.
constexpr absl::Duration kLongestCreation = absl::Milliseconds(250);
// A job that got its slot in time has this long to get its context.
constexpr absl::Duration kTimeToLoad = absl::Seconds(2);

State::Queue::iterator FindTicket(State::Queue& queue, TicketId ticket) {
  return std::ranges::find(queue, ticket,
                           [](const Waiter& w) { return w.request.ticket; });
}

// A tenant that still has a context stays for its quantum, or a whole command
// would get in between each two of its jobs.
void UpdateActiveTenants(State& state, Clock& clock) {
  if (state.policy.max_tenants == 0) return state.active_since.clear();
  const std::set<TenantId> active = state.ledger.ActiveTenants();
  const bool over_cap =
      std::ssize(state.active_since) > state.policy.max_tenants;
  std::erase_if(state.active_since, [&](const auto& entry) {
    const auto has_context = [&](const auto& slot) {
      return slot.second.tenant == entry.first && slot.second.stays();
    };
    return !active.contains(entry.first) &&
           (over_cap || std::ranges::none_of(state.ledger.slots, has_context) ||
            clock.Reached(entry.second + state.policy.quantum));
  });
  for (const TenantId tenant : active)
    state.active_since.emplace(tenant, clock.now());
}

// In a pause, or after max_tenants was lowered, those that can must queue
// again.
std::optional<Decision> RevokeSurplus(State& state) {
  if (state.mode == Mode::kPaused)
    return RevokeOne(state.ledger, [](const Lease&) { return true; });
  if (std::ssize(state.active_since) <= state.policy.max_tenants) {
    return std::nullopt;
  }
  const std::set<TenantId> committed = state.ledger.CommittedTenants();
  return RevokeOne(state.ledger, [&](const Lease& lease) {
    return !committed.contains(lease.tenant);
  });
}

// A new context goes to the request that it was created for.
std::optional<Decision> LeaseNewContext(State& state) {
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    if (it->slot &&
        state.ledger.slots.at(*it->slot).state == Slot::State::kLive) {
      return GrantLease(state, it, *it->slot);
    }
  }
  return std::nullopt;
}

std::optional<Decision> PassTurn(State& state, Clock& clock) {
  if (state.turn) {
    if (!clock.Reached(state.turn->began + state.policy.turn_timeout))
      return std::nullopt;
    const SlotId id = std::exchange(state.turn, std::nullopt)->slot;
    return Decision{.type = Decision::Type::kTurnExpired,
                    .holder = state.ledger.slots.at(id).holder,
                    .slot = id};
  }
  if (state.mode == Mode::kPaused || state.turn_wanted) return std::nullopt;
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    const Waiter& waiter = *it;
    if (const Request& request = waiter.request;
        request.kind == Kind::kTurn && !waiter.stopped &&
        state.ledger.slots.contains(request.slot)) {
      state.turn = {request.slot, clock.now(), request.ticket};
      const Decision decision = {.type = Decision::Type::kTurn,
                                 .holder = request.holder,
                                 .ticket = request.ticket};
      state.Dequeue(it);
      return decision;
    }
    if (!waiter.slot) continue;
    Slot& slot = state.ledger.slots.at(*waiter.slot);
    if (slot.state != Slot::State::kPrepared ||
        MustEvictFirst(state, slot.holder) || !clock.Reached(waiter.retry_at)) {
      continue;
    }
    slot.state = Slot::State::kCreating;
    slot.turn_began = clock.now();
    state.turn = {*waiter.slot, clock.now()};
    return Decision{.type = Decision::Type::kCreate,
                    .holder = slot.holder,
                    .ticket = waiter.request.ticket,
                    .slot = *waiter.slot};
  }
  return std::nullopt;
}

// A slot that the driver refused goes back if outsiders turn out to have its
// room, so that its waiter makes room within the smaller budget. A job's need
// not if no program could give way.
bool RetractRefusedSlot(State& state) {
  if (state.withheld == 0 || state.ledger.Used() <= state.Capacity()) {
    return false;
  }
  bool swappable = false;
  for (const auto& [id, slot] : state.ledger.slots) {
    if (slot.leaving()) return false;
    swappable |= slot.can_swap();
  }
  for (auto it = state.queue.rbegin(); it != state.queue.rend(); ++it) {
    if ((swappable || it->request.kind == Kind::kGated) && it->slot &&
        it->refused() &&
        state.ledger.slots.at(*it->slot).state == Slot::State::kPrepared) {
      state.Retract(*it);
      it->refused_since = absl::InfiniteFuture();
      return true;
    }
  }
  return false;
}

bool IsInTheDriver(const State& state, const Waiter& waiter) {
  return waiter.request.kind == Kind::kGated && waiter.slot &&
         state.ledger.slots.at(*waiter.slot).state == Slot::State::kCreating;
}

bool IsBeingServed(const State& state, const Waiter& waiter) {
  return waiter.slot &&
         state.ledger.slots.at(*waiter.slot).state != Slot::State::kPrepared;
}

void ReportWaits(State& state) {
  for (Waiter& waiter : state.queue) {
    if (waiter.reported || IsBeingServed(state, waiter)) continue;
    waiter.reported = waiter.waits_for();
    state.observer->OnQueued(waiter);
  }
}

absl::Time DeadlineOf(const State& state, const Waiter& waiter) {
  if (IsInTheDriver(state, waiter)) return absl::InfiniteFuture();
  if (!waiter.slot) return waiter.request.deadline;
  const Slot& slot = state.ledger.slots.at(*waiter.slot);
  return slot.state == Slot::State::kPrepared
             ? waiter.request.deadline
             : std::max(waiter.request.deadline, slot.since + kTimeToLoad);
}

std::optional<Decision> DenyForSickness(State& state) {
  if (state.mode != Mode::kSick || state.queue.empty()) return std::nullopt;
  // A program whose creation is under way hears from the driver instead.
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    if (!IsInTheDriver(state, *it)) {
      return Deny(state, it, Denial::kSick);
    }
  }
  return std::nullopt;
}

// Comes last, so that what can be served at once is, whatever its deadline.
std::optional<Decision> GiveUp(State& state, Clock& clock) {
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    if (clock.Reached(DeadlineOf(state, *it))) {
      return Deny(state, it, Denial::kDeadline);
    }
  }
  const std::optional<TicketId> nested = FindNestedDeadlock(state);
  if (!nested) return std::nullopt;
  return Deny(state, FindTicket(state.queue, *nested), Denial::kStalled);
}

void CallOffSwap(Slot& slot) {
  if (slot.kind != Kind::kGated || !slot.leaving()) return;
  slot.state = Slot::State::kLive;
  slot.eviction = Eviction::kNone;
}

std::optional<Decision> Decide(State& state, Clock& clock) {
  while (true) {
    if (auto decision = LeaseNewContext(state)) return decision;
    UpdateActiveTenants(state, clock);
    if (auto decision = DenyForSickness(state)) return decision;
    if (auto decision = Retire(state, clock)) return decision;
    if (auto decision = RevokeSurplus(state)) return decision;
    if (RetractRefusedSlot(state)) continue;
    Step step = HelpMisfits(state, clock);
    if (!step.changed) step = PassTurn(state, clock);
    if (!step.changed && state.queue.empty()) return std::nullopt;
    if (!step.changed) step = Admission(state, clock).Walk();
    if (step.decision) return step.decision;
    if (!step.changed) return GiveUp(state, clock);
  }
}

}  // namespace

SlotId Scheduler::Restore(const Request& request, bool creating,
                          absl::Time now) {
  state_.observer->OnAsked(request, /*live=*/!creating);
  if (request.kind == Kind::kReservation) {
    state_.ledger.reservations[request.ticket] = request;
    return {};
  }
  const SlotId id = state_.AddSlot(
      request, creating ? Slot::State::kCreating : Slot::State::kLive, now);
  Program& program = state_.programs[request.holder];
  program.idle_after = request.idle_after;
  program.slice = {now, now};
  if (creating) state_.turn = {id, now};
  return id;
}

void Scheduler::Submit(Request request, absl::Time now) {
  state_.observer->OnAsked(request, /*live=*/false);
  if (request.kind == Kind::kCached) {
    state_.histories[request.holder].Record(UseKey(request.key));
  }
  const bool ahead =
      request.kind == Kind::kGated && OnProgramAsks(state_, request, now);
  (ahead ? EnqueueBySeniority : Enqueue)(
      state_, {.request = std::move(request), .since = now});
}

std::optional<Decision> Scheduler::Cancel(TicketId ticket) {
  const auto waiter = FindTicket(state_.queue, ticket);
  if (waiter == state_.queue.end() || IsBeingServed(state_, *waiter))
    return std::nullopt;
  return Deny(state_, waiter, Denial::kCancelled);
}

bool Scheduler::LeaseBeside(TicketId held, TicketId ticket, SlotId id) {
  const auto first = state_.ledger.leases.find(held);
  const Slot* slot = SlotIn(id, Slot::State::kLive);
  if (first == state_.ledger.leases.end() || first->second.revoked ||
      slot == nullptr || !slot->stays() ||
      slot->holder != first->second.holder || Crowded()) {
    return false;
  }
  Lease lease = first->second;
  lease.slot = id;
  state_.ledger.AddLease(ticket, lease);
  return true;
}

void Scheduler::Release(TicketId ticket, absl::Time now) {
  Ledger& ledger = state_.ledger;
  if (ledger.leases.contains(ticket)) {
    EndLease(ticket, now);
  } else if (state_.turn && state_.turn->ticket == ticket &&
             ticket != TicketId{}) {
    EndTurn(now);
  } else if (ledger.reservations.erase(ticket) == 0) {
    const auto waiter = FindTicket(state_.queue, ticket);
    if (waiter != state_.queue.end()) state_.Withdraw(waiter);
  }
}

void Scheduler::EndLease(TicketId ticket, absl::Time last_used) {
  if (Slot* slot = state_.ledger.EndLease(ticket))
    slot->last_used = std::max(slot->last_used, last_used);
}

void Scheduler::RanIn(SlotId id) {
  const Slot* slot = SlotIn(id, Slot::State::kLive);
  if (slot != nullptr && slot->kind == Kind::kCached)
    state_.histories[slot->holder].Record(UseKey(slot->key));
}

Slot* Scheduler::SlotIn(SlotId id, Slot::State expected) {
  const auto it = state_.ledger.slots.find(id);
  const bool found = it != state_.ledger.slots.end();
  return found && it->second.state == expected ? &it->second : nullptr;
}

void Scheduler::EndTurn(absl::Time now) {
  const absl::Duration took = std::min(
      now - std::exchange(state_.turn, std::nullopt)->began, kLongestCreation);
  state_.creation_time += (took - state_.creation_time) / 4;
}

void Scheduler::Prepared(SlotId id) {
  if (Slot* slot = SlotIn(id, Slot::State::kPreparing)) {
    slot->state = Slot::State::kPrepared;
  }
}

void Scheduler::Created(SlotId id, absl::Time now) {
  Slot* slot = SlotIn(id, Slot::State::kCreating);
  if (slot == nullptr) return;
  if (state_.turn && state_.turn->slot == id) EndTurn(now);
  slot->state = Slot::State::kLive;
  slot->since = slot->last_used = now;
  slot->created = true;
  const auto waiter = state_.WaiterOf(id);
  if (waiter != state_.queue.end()) state_.EndWait(*waiter);
  state_.observer->OnCreated(id, *slot);
  if (slot->kind != Kind::kGated) return;
  OnProgramCreated(state_, slot->holder, now);
  if (waiter != state_.queue.end()) state_.Dequeue(waiter);
}

void Scheduler::Refused(SlotId id, Refusal refusal, absl::Time now) {
  Slot* slot = SlotIn(id, Slot::State::kCreating);
  if (slot == nullptr) return;
  if (state_.turn && state_.turn->slot == id) state_.turn.reset();
  slot->state = Slot::State::kPrepared;
  if (!std::exchange(slot->refused, true))
    state_.observer->OnRefused(id, *slot);
  const auto waiter = state_.WaiterOf(id);
  if (waiter == state_.queue.end()) {
    if (slot->kind == Kind::kGated) return state_.Erase(id);
    return slot->Evict(Eviction::kDiscarded);
  }
  waiter->refused_since = std::min(waiter->refused_since, now);
  waiter->retry_at = now + std::clamp(now - waiter->refused_since,
                                      kShortestRetry, kLongestRetry);
  waiter->misfit = false;
  refusal == Refusal::kColumns ? OnColumnsRefused(state_, *waiter)
                               : MakeRoomAfterRefusal();
}

void Scheduler::MakeRoomAfterRefusal() {
  Ledger& ledger = state_.ledger;
  // A context that is on its way out will make the room.
  for (const auto& [id, slot] : ledger.slots) {
    if (slot.leaving()) return;
  }
  const auto any = [](SlotId, const Slot&) { return true; };
  std::optional<SlotId> victim = IdleVictim(state_, any);
  if (!victim) victim = BusyVictim(ledger, any);
  if (victim) Discard(*victim, Eviction::kRoom);
}

void Scheduler::Freed(SlotId id, bool swapped) {
  const Slot* live = SlotIn(id, Slot::State::kLive);
  const std::optional<HolderId> program =
      live != nullptr && live->kind == Kind::kGated
          ? std::optional(live->holder)
          : std::nullopt;
  state_.Erase(id, swapped);
  if (program) OnProgramFreed(state_, *program);
}

void Scheduler::Ending(SlotId id) {
  const auto it = state_.ledger.slots.find(id);
  if (it == state_.ledger.slots.end()) return;
  Slot& slot = it->second;
  if (slot.state < Slot::State::kCreating) return state_.Erase(id);
  state_.Vacate(id);
  slot.state = Slot::State::kEnding;
}

void Scheduler::Discard(SlotId id, Eviction reason) {
  const auto it = state_.ledger.slots.find(id);
  if (it != state_.ledger.slots.end() && it->second.kind != Kind::kGated) {
    it->second.Evict(reason);
  }
}

void Scheduler::Used(SlotId id, absl::Time last_used, bool has_run) {
  if (Slot* slot = SlotIn(id, Slot::State::kLive)) {
    slot->last_used = last_used;
    slot->has_run = has_run;
  }
}

void Scheduler::Reported(HolderId holder, absl::Time now) {
  Program& program = state_.programs[holder];
  program.reported = now;
  program.report_due = false;
}

void Scheduler::Kept(SlotId id, absl::Time now) {
  if (Slot* slot = SlotIn(id, Slot::State::kEvicting)) {
    CallOffSwap(*slot);
    slot->last_used = now;
  }
}

void Scheduler::MakeFirm(SlotId id) {
  const auto it = state_.ledger.slots.find(id);
  if (it == state_.ledger.slots.end()) return;
  Slot& slot = it->second;
  CallOffSwap(slot);
  slot.swappable = false;
  for (Waiter& waiter : state_.queue)
    waiter.swapping_own &= waiter.request.holder != slot.holder;
}

void Scheduler::SetStopped(HolderId holder, bool stopped) {
  for (Waiter& waiter : state_.queue) {
    if (waiter.request.holder != holder) continue;
    waiter.stopped = stopped;
    if (stopped && waiter.slot && SlotIn(*waiter.slot, Slot::State::kPrepared))
      state_.Retract(waiter);
  }
  for (auto& [id, slot] : state_.ledger.slots) {
    if (slot.holder != holder) continue;
    slot.stopped = stopped;
    if (stopped) CallOffSwap(slot);
  }
}

void Scheduler::TakeBack(const Request& request, absl::Time now) {
  const auto waiter = FindTicket(state_.queue, request.ticket);
  if (waiter == state_.queue.end()) {
    Release(request.ticket, now);
    state_.queue.push_front({.request = request, .since = now});
  } else if (waiter->slot) {
    state_.Retract(*waiter);
  }
}

void Scheduler::RemoveHolder(HolderId holder) {
  for (auto next = state_.queue.begin(); next != state_.queue.end();) {
    if (const auto it = next++; it->request.holder == holder)
      state_.Dequeue(it);
  }
  std::vector<SlotId> slots;
  for (const auto& [id, slot] : state_.ledger.slots) {
    if (slot.holder == holder) slots.push_back(id);
  }
  for (const SlotId id : slots) state_.Erase(id);
  std::erase_if(state_.ledger.reservations,
                [=](const auto& r) { return r.second.holder == holder; });
  state_.programs.erase(holder);
  state_.histories.erase(holder);
  state_.observer->OnHolderGone(holder);
}

bool Scheduler::Crowded() const {
  return std::ranges::any_of(state_.queue, [](const Waiter& waiter) {
    const Wait wait = waiter.waits_for();
    return wait == Wait::kSlot || wait == Wait::kTenancy ||
           wait == Wait::kDriver ||
           (wait == Wait::kExclusive && waiter.request.exclusive &&
            !waiter.passable_while);
  });
}

bool Scheduler::HasCommands() const {
  return state_.ledger.HasCommands() ||
         std::ranges::any_of(state_.queue, [this](const Waiter& waiter) {
           return IsUnderWay(state_, waiter.request);
         });
}

std::optional<Decision> Scheduler::Next(absl::Time now) {
  Clock clock(now);
  const std::optional<Decision> decision = Decide(state_, clock);
  wake_time_ = clock.wake_time();
  if (!decision) ReportWaits(state_);
  return decision;
}

}  // namespace npud::core
