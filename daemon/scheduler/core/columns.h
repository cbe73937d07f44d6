// All that follows from npu1's partitions.
//
// Only contexts of equal width share columns, and npud learns of a clash from
// the driver's refusal. A program has its columns to itself and so keeps its
// tile state, which only a long idleness forfeits. And destroying one of a
// process's contexts has been reported to break its others, so they go
// together.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_COLUMNS_H_
#define NPUD_DAEMON_SCHEDULER_CORE_COLUMNS_H_

#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// The driver has no columns for the waiter. Evicts the cached contexts of other
// widths, and notes whether others remain, which makes it a misfit.
void OnColumnsRefused(State& state, Waiter& waiter);

// The next step in making room for misfits.
Step HelpMisfits(State& state, Clock& clock);

// Adds a worker's other contexts to the eviction of one.
void EvictTogether(State& state);

// Whether evicting it now would break a context that is in use or being made.
bool WouldBreakOthers(const State& state, const Slot& slot);

// Whether a context created now would be broken by an eviction yet to come.
bool MustEvictFirst(const State& state, HolderId holder);

// Whether npud can only wait for it: it is firm, or keeps state in its columns.
bool MayStayForEver(const State& state, const Slot& slot);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_COLUMNS_H_
