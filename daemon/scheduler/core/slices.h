// How gated programs share the device when their contexts do not all fit.
//
// Taking contexts from each other run by run would cost a creation a run, so
// programs take turns as wholes. A program's slice begins with its first slot.
// While it lasts, the program goes ahead of those whose slices began later or
// who have none, and may take their contexts. Afterwards any waiter may take
// its own, and it queues like a newcomer.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_SLICES_H_
#define NPUD_DAEMON_SCHEDULER_CORE_SLICES_H_

#include "absl/time/time.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// For how long `contexts` must be left in place, so that creating them again
// costs about 8% of the time.
absl::Duration TimeToPayFor(const State& state, int contexts);

// When the holder's slice began, or the infinite future. Earlier goes first.
absl::Time Seniority(const State& state, HolderId holder);

// Whether its slice has had the time to pay for `contexts`, or it has none.
bool HasHadItsSlice(const State& state, const Program& program, int contexts,
                    Clock& clock);

// Whether the request's program or chain is under way, though it may have no
// slot now.
bool IsUnderWay(const State& state, const Request& request);

// Notes a gated request. Returns whether it goes ahead of its juniors.
bool OnProgramAsks(State& state, const Request& request, absl::Time now);
void OnProgramGranted(State& state, const Waiter& waiter, absl::Time now);
void OnProgramCreated(State& state, HolderId holder, absl::Time now);
// The program has given up a slot of its own accord.
void OnProgramFreed(State& state, HolderId holder);

// Whether a senior program is likely to ask for another slot in a moment.
// Creations are serial, so the holder loses little by waiting for that, and
// what it created meanwhile might only be taken from it.
bool SeniorIsGrowing(const State& state, HolderId holder, Clock& clock);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_SLICES_H_
