// The waits that could never end. Any other wait for firm slots ends at its
// deadline.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_DEADLOCK_H_
#define NPUD_DAEMON_SCHEDULER_CORE_DEADLOCK_H_

#include <optional>

#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// For a gated request while no slot can be had: whether its program has itself
// to blame. That is so if it holds firm contexts and has passed its command's
// reservation, or if those of its command's waiting programs fill the budget.
bool LeavesItselfNoRoom(const State& state, const Request& request);

// A reservation within a command that holds something firm, if all such
// commands are waiting, and so for each other. Reads each waiter's `wait`, so
// the queue must have been walked without result.
std::optional<TicketId> FindNestedDeadlock(const State& state);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_DEADLOCK_H_
