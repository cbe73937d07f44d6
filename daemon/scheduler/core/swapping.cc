#include "daemon/scheduler/core/swapping.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "daemon/scheduler/core/slices.h"

namespace npud::core {
namespace {

// For a program that has created a context to start using it.
constexpr absl::Duration kTimeToFirstRun = absl::Seconds(1);
// Keeps a short quantum from making gates report all the time.
constexpr absl::Duration kLeastIdleness = absl::Milliseconds(10);

absl::Duration AtLeastAQuantum(const State& state, absl::Duration time) {
  return std::max({time, state.policy.quantum, kLeastIdleness});
}

void Take(Slot& slot, Eviction reason, absl::Duration if_idle_for) {
  slot.Evict(reason);
  slot.if_idle_for = if_idle_for;
}

}  // namespace

bool Swapping::IsOthers(const Slot& slot) const {
  return slot.can_swap() && slot.holder != waiter_.request.holder;
}

absl::Duration Swapping::IdleTime(const Slot& slot) const {
  const Request& request = waiter_.request;
  const int more =
      std::min(std::max(request.working_set, request.contexts), state_.budget) -
      1;
  return AtLeastAQuantum(state_,
                         std::min(TimeToPayFor(state_, more),
                                  state_.programs.at(slot.holder).idle_after));
}

// In a slow loop every context looks idle. A senior program that has shown that
// it needs them all would only take this one back.
absl::Time Swapping::LastUsed(const Slot& slot) const {
  const Program& program = state_.programs.at(slot.holder);
  if (state_.ledger.SlotsOf(slot.holder) > program.needs ||
      Seniority(state_, slot.holder) >
          Seniority(state_, waiter_.request.holder) ||
      HasHadItsSlice(state_, program, state_.budget, clock_)) {
    return slot.last_used;
  }
  absl::Time latest = slot.last_used;
  for (const auto& [id, other] : state_.ledger.slots) {
    if (other.holder == slot.holder) latest = std::max(latest, other.last_used);
  }
  return latest;
}

absl::Time Swapping::IdleAt(const Slot& slot) const {
  const Program& program = state_.programs.at(slot.holder);
  const absl::Time idle = LastUsed(slot) + IdleTime(slot);
  if (slot.has_run) return idle;
  return std::max(idle, program.last_created +
                            std::min(kTimeToFirstRun, program.idle_after));
}

Step Swapping::AskForReport(HolderId holder) {
  undecided_ = true;
  if (std::exchange(state_.programs.at(holder).report_due, true)) return {};
  return Decision{.type = Decision::Type::kReport, .holder = holder};
}

Step Swapping::TakeIdle(SlotFilter filter, absl::Time used_before) {
  Slot* victim = nullptr;
  for (auto& [id, slot] : state_.ledger.slots) {
    if (!IsOthers(slot) || slot.last_used >= used_before || !filter(id, slot))
      continue;
    // Whether it has run may have changed too, which only a report tells.
    const absl::Time soonest = LastUsed(slot) + IdleTime(slot);
    const bool unknown = state_.programs.at(slot.holder).reported < soonest;
    if (clock_.Reached(unknown ? soonest : IdleAt(slot))) {
      victim = &slot;
      used_before = slot.last_used;
    }
  }
  if (victim == nullptr) return {};
  if (state_.programs.at(victim->holder).reported < IdleAt(*victim))
    return AskForReport(victim->holder);
  Take(*victim, Eviction::kRoom, IdleTime(*victim));
  return Step::Changed();
}

Step Swapping::TakeBusy(SlotFilter filter) {
  const Request& request = waiter_.request;
  const absl::Time own = Seniority(state_, request.holder);
  // A job takes one context, but a program may turn out to need them all.
  const bool job =
      request.kind == Kind::kCached || request.kind == Kind::kPinned;
  Slot* victim = nullptr;
  std::tuple<bool, absl::Duration, absl::Time> best;
  for (auto& [id, slot] : state_.ledger.slots) {
    if (!IsOthers(slot) || !filter(id, slot)) continue;
    const Program& program = state_.programs.at(slot.holder);
    const absl::Time began = Seniority(state_, slot.holder);
    const bool over =
        HasHadItsSlice(state_, program, job ? 1 : state_.budget, clock_) &&
        (!job || clock_.Reached(program.spared_until));
    if (!over && began <= own) continue;
    // Whoever has no slice, or else has had most of it, or else is most junior.
    const absl::Duration age = clock_.now() - began;
    const std::tuple rank(!over, over && program.slice ? -age : age,
                          slot.last_used);
    if (victim == nullptr || rank < best) {
      victim = &slot;
      best = rank;
    }
  }
  if (victim == nullptr) return {};
  Program& program = state_.programs.at(victim->holder);
  if (program.reported < waiter_.since) return AskForReport(victim->holder);
  if (job) {
    program.spared_until = clock_.now() + TimeToPayFor(state_, 2);
  } else if (!std::get<0>(best)) {
    program.slice.reset();
  }
  Take(*victim, Eviction::kRoom, absl::ZeroDuration());
  return Step::Changed();
}

Step Swapping::TakeAll(SlotFilter group, Eviction reason) {
  std::vector<Slot*> slots;
  absl::Time last_used = absl::InfinitePast();
  absl::Duration idle_after;
  bool has_run = false;
  bool slices_over = true;
  for (auto& [id, slot] : state_.ledger.slots) {
    if (!slot.stays() || !group(id, slot)) continue;
    // The group's own jobs keep it from being idle.
    if (slot.leases > 0 && slot.kind != Kind::kGated) return {};
    last_used = std::max(last_used, slot.last_used);
    if (slot.kind != Kind::kGated) continue;
    if (!IsOthers(slot)) return {};
    const Program& program = state_.programs.at(slot.holder);
    idle_after = std::max(idle_after, program.idle_after);
    has_run |= slot.has_run;
    slices_over &= HasHadItsSlice(state_, program, state_.budget, clock_);
    slots.push_back(&slot);
  }
  if (slots.empty()) return {};
  absl::Duration idle_time;
  if (idle_after > absl::ZeroDuration() || !slices_over) {
    idle_time = AtLeastAQuantum(
        state_, has_run ? idle_after : std::min(idle_after, kTimeToFirstRun));
    const absl::Time idle_at = last_used + idle_time;
    const bool idle = clock_.Reached(idle_at);
    // An early report lets a gate see the end of a run that nobody waited for.
    const absl::Time needed =
        idle ? std::max(idle_at, clock_.now() - kTimeToFirstRun / 2)
             : waiter_.since;
    for (const Slot* slot : slots) {
      if (state_.programs.at(slot->holder).reported < needed) {
        return AskForReport(slot->holder);
      }
    }
    if (!idle) return {};
  }
  for (Slot* slot : slots) {
    Take(*slot, reason, idle_time);
    state_.programs.at(slot->holder).slice.reset();
  }
  return Step::Changed();
}

Step Swapping::TakeWholeProgram(SlotFilter filter, Eviction reason) {
  std::set<HolderId> seen;
  for (const auto& [id, slot] : state_.ledger.slots) {
    if (!slot.can_swap() || !filter(id, slot) ||
        !seen.insert(slot.holder).second)
      continue;
    const auto its = [holder = slot.holder](SlotId, const Slot& other) {
      return other.holder == holder;
    };
    if (Step step = TakeAll(its, reason); step.changed) return step;
  }
  return {};
}

}  // namespace npud::core
