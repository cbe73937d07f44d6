#include "daemon/core/scheduler.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "daemon/core/admission.h"
#include "daemon/core/eviction.h"
#include "daemon/core/fairness.h"
#include "daemon/core/holds.h"

namespace npud::core {
namespace {

constexpr absl::Duration kShortestRetry = absl::Milliseconds(20);
constexpr absl::Duration kLongestRetry = absl::Milliseconds(500);
// A job that got its slot in time has this long to get its context.
constexpr absl::Duration kTimeToLoad = absl::Seconds(2);

State::Queue::iterator FindTicket(State::Queue& queue, TicketId ticket) {
  return std::ranges::find(queue, ticket,
                           [](const Waiter& w) { return w.request.ticket; });
}

void UpdateActiveTenants(State& state, absl::Time now) {
  if (state.policy.max_tenants == 0) return state.active_since.clear();
  const std::set<TenantId> active = state.ledger.ActiveTenants();
  std::erase_if(state.active_since, [&](const auto& entry) {
    return !active.contains(entry.first);
  });
  for (const TenantId tenant : active) state.active_since.emplace(tenant, now);
}

// In a pause, or after max_tenants was lowered, those that can must queue
// again.
std::optional<Command> RevokeSurplus(State& state) {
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
std::optional<Command> LeaseNewContext(State& state) {
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    if (it->slot &&
        state.ledger.slots.at(*it->slot).state == Slot::State::kLive) {
      return GrantLease(state, it, *it->slot);
    }
  }
  return std::nullopt;
}

std::optional<Command> PassTurn(State& state, Clock& clock) {
  if (state.turn) {
    if (!clock.Reached(state.turn->expires)) return std::nullopt;
    const SlotId id = std::exchange(state.turn, std::nullopt)->slot;
    return Command{.type = Command::Type::kTurnExpired,
                   .holder = state.ledger.slots.at(id).holder,
                   .slot = id};
  }
  if (state.mode == Mode::kPaused) return std::nullopt;
  for (const Waiter& waiter : state.queue) {
    if (!waiter.slot) continue;
    Slot& slot = state.ledger.slots.at(*waiter.slot);
    if (slot.state != Slot::State::kPrepared ||
        MustEvictFirst(state, slot.holder) || !clock.Reached(waiter.retry_at)) {
      continue;
    }
    slot.state = Slot::State::kCreating;
    state.turn = {*waiter.slot, clock.now() + state.policy.turn_timeout};
    return Command{.type = Command::Type::kCreate,
                   .holder = slot.holder,
                   .ticket = waiter.request.ticket,
                   .slot = *waiter.slot};
  }
  return std::nullopt;
}

// A gated slot that the driver refused goes back if outsiders turn out to have
// its room, so that the rules for holders apply to the smaller budget.
bool RetractRefusedSlot(State& state) {
  if (state.withheld == 0 || state.ledger.Committed() <= state.Capacity()) {
    return false;
  }
  for (auto it = state.queue.rbegin(); it != state.queue.rend(); ++it) {
    if (it->request.kind == Kind::kGated && it->slot && it->refused() &&
        state.ledger.slots.at(*it->slot).state == Slot::State::kPrepared) {
      state.ledger.slots.erase(*std::exchange(it->slot, std::nullopt));
      it->refused_since = absl::InfiniteFuture();
      return true;
    }
  }
  return false;
}

// A misfit waits for a holder to finish, which may need the misfit's slot or
// tenancy to do so. So between its tries it leaves both to whoever waits.
bool SetMisfitAside(State& state, absl::Time now) {
  for (Waiter& waiter : state.queue) {
    if (!waiter.misfit || !waiter.slot || waiter.retry_at <= now) continue;
    Slot& slot = state.ledger.slots.at(*waiter.slot);
    if (slot.state != Slot::State::kPrepared ||
        std::ranges::all_of(state.queue, [](const Waiter& other) {
          return other.slot || other.misfit;
        })) {
      continue;
    }
    const SlotId id = *std::exchange(waiter.slot, std::nullopt);
    slot.doomed = true;
    if (slot.kind == Kind::kGated) state.ledger.slots.erase(id);
    return true;
  }
  return false;
}

bool IsInTheDriver(const State& state, const Waiter& waiter) {
  return waiter.request.kind == Kind::kGated && waiter.slot &&
         state.ledger.slots.at(*waiter.slot).state == Slot::State::kCreating;
}

absl::Time DeadlineOf(const State& state, const Waiter& waiter) {
  if (IsInTheDriver(state, waiter)) return absl::InfiniteFuture();
  if (!waiter.slot) return waiter.request.deadline;
  const Slot& slot = state.ledger.slots.at(*waiter.slot);
  return slot.state == Slot::State::kPrepared
             ? waiter.request.deadline
             : std::max(waiter.request.deadline, slot.since + kTimeToLoad);
}

std::optional<Command> DenyForSickness(State& state, absl::Time now) {
  if (state.mode != Mode::kSick || state.queue.empty()) return std::nullopt;
  // A program whose creation is under way hears from the driver instead.
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    if (!IsInTheDriver(state, *it)) {
      return Deny(state, it, Denial::kSick, now);
    }
  }
  return std::nullopt;
}

// Comes last, so that what can be served at once is, whatever its deadline.
std::optional<Command> GiveUp(State& state, Clock& clock) {
  for (auto it = state.queue.begin(); it != state.queue.end(); ++it) {
    if (clock.Reached(DeadlineOf(state, *it))) {
      return Deny(state, it, Denial::kDeadline, clock.now());
    }
  }
  if (state.mode == Mode::kPaused || state.ledger.Ending() > 0)
    return std::nullopt;
  const std::optional<TicketId> stalled = Holds(state, clock).FindStalled();
  if (!stalled) return std::nullopt;
  return Deny(state, FindTicket(state.queue, *stalled), Denial::kStalled,
              clock.now());
}

std::optional<Command> Decide(State& state, Clock& clock) {
  while (true) {
    if (auto command = LeaseNewContext(state)) return command;
    UpdateActiveTenants(state, clock.now());
    if (auto command = DenyForSickness(state, clock.now())) return command;
    if (auto command = Retire(state, clock)) return command;
    if (auto command = RevokeSurplus(state)) return command;
    if (RetractRefusedSlot(state) || SetMisfitAside(state, clock.now())) {
      continue;
    }
    if (auto command = PassTurn(state, clock)) return command;
    if (state.queue.empty()) return std::nullopt;
    const Admission::Step step = Admission(state, clock).Walk();
    if (step.command) return step.command;
    if (!step.changed) return GiveUp(state, clock);
  }
}

}  // namespace

void Scheduler::SetWithheld(int slots, absl::Time now) {
  if (slots == state_.withheld) return;
  state_.withheld = slots;
  state_.withheld_since = now;
}

SlotId Scheduler::Restore(const Request& request, bool creating,
                          absl::Time now) {
  if (request.kind == Kind::kReservation) {
    state_.AddReservation(request, now);
    return {};
  }
  const SlotId id = state_.AddSlot(
      request, creating ? Slot::State::kCreating : Slot::State::kLive, now);
  if (creating) state_.turn = {id, now + policy().turn_timeout};
  return id;
}

void Scheduler::Submit(Request request, absl::Time now) {
  if (request.kind == Kind::kCached) {
    state_.histories[request.holder].Record(request.key);
  }
  Enqueue(state_, {.request = std::move(request), .since = now});
}

void Scheduler::Release(TicketId ticket, absl::Time now) {
  Ledger& ledger = state_.ledger;
  if (Slot* slot = ledger.EndLease(ticket)) {
    slot->last_used = now;
  } else if (ledger.reservations.erase(ticket) == 0) {
    const auto waiter = FindTicket(state_.queue, ticket);
    if (waiter != state_.queue.end()) state_.Withdraw(waiter, now);
  }
}

Slot* Scheduler::SlotIn(SlotId id, Slot::State expected) {
  const auto it = state_.ledger.slots.find(id);
  const bool found = it != state_.ledger.slots.end();
  return found && it->second.state == expected ? &it->second : nullptr;
}

void Scheduler::Prepared(SlotId id) {
  if (Slot* slot = SlotIn(id, Slot::State::kPreparing)) {
    slot->state = Slot::State::kPrepared;
  }
}

void Scheduler::Created(SlotId id, absl::Time now) {
  Slot* slot = SlotIn(id, Slot::State::kCreating);
  if (slot == nullptr) return;
  if (state_.turn && state_.turn->slot == id) state_.turn.reset();
  slot->state = Slot::State::kLive;
  slot->since = slot->last_used = now;
  ++state_.totals.contexts_created;
  if (slot->kind != Kind::kCached) state_.last_active[slot->holder] = now;
  const auto waiter = state_.WaiterOf(id);
  if (slot->kind == Kind::kGated && waiter != state_.queue.end()) {
    state_.queue.erase(waiter);
  }
}

void Scheduler::Refused(SlotId id, Refusal refusal, absl::Time now) {
  Slot* slot = SlotIn(id, Slot::State::kCreating);
  if (slot == nullptr) return;
  if (state_.turn && state_.turn->slot == id) state_.turn.reset();
  slot->state = Slot::State::kPrepared;
  const auto waiter = state_.WaiterOf(id);
  if (waiter == state_.queue.end()) {
    if (slot->kind == Kind::kGated) return state_.Erase(id, now);
    slot->doomed = true;
    return;
  }
  waiter->refused_since = std::min(waiter->refused_since, now);
  waiter->retry_at = now + std::clamp(now - waiter->refused_since,
                                      kShortestRetry, kLongestRetry);
  waiter->misfit =
      refusal == Refusal::kColumns &&
      std::ranges::any_of(state_.ledger.slots, [&](const auto& entry) {
        return entry.second.firm() && entry.second.columns != slot->columns;
      });
  MakeRoomAfterRefusal(*slot, refusal);
}

void Scheduler::MakeRoomAfterRefusal(const Slot& refused, Refusal refusal) {
  Ledger& ledger = state_.ledger;
  if (refusal == Refusal::kColumns) {
    // Only partitions of equal width are shared.
    for (auto& [id, slot] : ledger.slots) {
      slot.doomed |= slot.kind == Kind::kCached &&
                     slot.state == Slot::State::kLive &&
                     slot.columns != refused.columns;
    }
    return;
  }
  // A context that is on its way out will make the room.
  for (const auto& [id, slot] : ledger.slots) {
    if (slot.leaving()) return;
  }
  const auto any = [](SlotId, const Slot&) { return true; };
  std::optional<SlotId> victim = IdleVictim(state_, any);
  if (!victim) victim = BusyVictim(ledger, any);
  if (victim) Discard(*victim);
}

void Scheduler::Freed(SlotId slot, absl::Time now) { state_.Erase(slot, now); }

void Scheduler::Ending(SlotId id, absl::Time now) {
  const auto it = state_.ledger.slots.find(id);
  if (it == state_.ledger.slots.end()) return;
  Slot& slot = it->second;
  if (slot.state < Slot::State::kCreating) return state_.Erase(id, now);
  state_.Vacate(id);
  slot.state = Slot::State::kEnding;
  slot.doomed = true;
}

void Scheduler::Discard(SlotId id) {
  const auto it = state_.ledger.slots.find(id);
  if (it != state_.ledger.slots.end() && it->second.kind != Kind::kGated) {
    it->second.doomed = true;
  }
}

void Scheduler::RemoveHolder(HolderId holder, absl::Time now) {
  std::vector<SlotId> slots;
  for (const auto& [id, slot] : state_.ledger.slots) {
    if (slot.holder == holder) slots.push_back(id);
  }
  for (const SlotId id : slots) state_.Erase(id, now);
  std::erase_if(state_.queue,
                [=](const Waiter& w) { return w.request.holder == holder; });
  std::erase_if(state_.ledger.reservations,
                [=](const auto& r) { return r.second.holder == holder; });
  state_.last_active.erase(holder);
  state_.histories.erase(holder);
}

std::optional<Command> Scheduler::Next(absl::Time now) {
  Clock clock(now);
  const std::optional<Command> command = Decide(state_, clock);
  wake_time_ = clock.wake_time();
  return command;
}

}  // namespace npud::core
