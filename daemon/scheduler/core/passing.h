// When others may pass a reservation or an exclusive request.
//
// It waits for holders, any of which may never leave. At first it keeps later
// requests behind it, or they would starve it. Once its patience is over, it
// lets them pass for as long as the holders of that moment keep it out. It then
// starts again with twice the patience, so that in the end it outlasts those
// who passed.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_PASSING_H_
#define NPUD_DAEMON_SCHEDULER_CORE_PASSING_H_

#include <set>

#include "absl/functional/function_ref.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// Updates `passable_while` for a waiter that `holders` keep out. `keep_out`
// says whether what some of them hold is enough for that.
void UpdatePassing(Waiter& waiter, const std::set<TenantId>& holders,
                   absl::FunctionRef<bool(const std::set<TenantId>&)> keep_out,
                   absl::Duration patience, Clock& clock);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_PASSING_H_
