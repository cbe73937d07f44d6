// The words for why a gated program waits.

#ifndef NPUD_DAEMON_GATE_OBSTACLE_H_
#define NPUD_DAEMON_GATE_OBSTACLE_H_

#include <string>

#include "daemon/scheduler/arbiter.h"
#include "daemon/scheduler/core/state.h"

namespace npud::daemon {

// Who or what keeps waiters from the NPU. Any user may see it.
std::string DescribeObstacle(const Arbiter& arbiter);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_OBSTACLE_H_
