#include "daemon/scheduler/core/slices.h"

#include <algorithm>
#include <utility>

namespace npud::core {

absl::Duration TimeToPayFor(const State& state, int contexts) {
  constexpr int kPayback = 12;
  return std::max(state.policy.quantum,
                  kPayback * contexts * state.creation_time);
}

absl::Time Seniority(const State& state, HolderId holder) {
  const auto it = state.programs.find(holder);
  return it != state.programs.end() && it->second.slice
             ? it->second.slice->began
             : absl::InfiniteFuture();
}

bool HasHadItsSlice(const State& state, const Program& program, int contexts,
                    Clock& clock) {
  return !program.slice || clock.Reached(program.slice->counted_from +
                                         TimeToPayFor(state, contexts));
}

bool IsUnderWay(const State& state, const Request& request) {
  return request.returning || request.under_way ||
         Seniority(state, request.holder) != absl::InfiniteFuture();
}

bool OnProgramAsks(State& state, const Request& request, absl::Time now) {
  Program& program = state.programs[request.holder];
  program.idle_after = request.idle_after;
  if (request.returning) program.needs = request.working_set;
  program.gap = now - program.last_created;
  program.growing_until = absl::InfinitePast();
  Clock clock(now);
  if (HasHadItsSlice(state, program, state.budget, clock))
    program.slice.reset();
  // One that creates and destroys in a loop must not keep the turn from those
  // for whom there is room.
  const bool room = state.Capacity() - state.ledger.Used() > 1;
  return program.slice && !(program.replacing && room);
}

void OnProgramGranted(State& state, const Waiter& waiter, absl::Time now) {
  std::optional<Program::Slice>& slice =
      state.programs[waiter.request.holder].slice;
  if (!slice) {
    slice = {now, now};
  } else {
    slice->counted_from =
        std::min(now, slice->counted_from + (now - waiter.since));
  }
}

void OnProgramCreated(State& state, HolderId holder, absl::Time now) {
  constexpr absl::Duration kJitter = absl::Milliseconds(1);
  Program& program = state.programs[holder];
  program.last_created = now;
  if (!std::exchange(program.replacing, false) &&
      state.ledger.SlotsOf(holder) > 1) {
    program.growing_until =
        now + std::min(state.creation_time / 2, 2 * program.gap + kJitter);
  }
}

void OnProgramFreed(State& state, HolderId holder) {
  Program& program = state.programs[holder];
  program.replacing = true;
  program.growing_until = absl::InfinitePast();
  if (state.ledger.SlotsOf(holder) == 0 &&
      std::ranges::none_of(state.queue, [=](const Waiter& waiter) {
        return waiter.request.holder == holder;
      })) {
    program.slice.reset();
  }
}

bool SeniorIsGrowing(const State& state, HolderId holder, Clock& clock) {
  const absl::Time own = Seniority(state, holder);
  return std::ranges::any_of(state.ledger.slots, [&](const auto& entry) {
    const Slot& slot = entry.second;
    return slot.kind == Kind::kGated &&
           !clock.Reached(state.programs.at(slot.holder).growing_until) &&
           Seniority(state, slot.holder) < own;
  });
}

}  // namespace npud::core
