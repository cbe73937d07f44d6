#ifndef NPUD_DAEMON_SCHEDULER_CORE_RETIREMENT_H_
#define NPUD_DAEMON_SCHEDULER_CORE_RETIREMENT_H_

#include <optional>

#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// The next step in getting rid of the contexts that are to be evicted, have
// long been idle, or may not stay in the device's present mode.
std::optional<Decision> Retire(State& state, Clock& clock);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_RETIREMENT_H_
