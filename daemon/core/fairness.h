#ifndef NPUD_DAEMON_CORE_FAIRNESS_H_
#define NPUD_DAEMON_CORE_FAIRNESS_H_

#include "daemon/core/state.h"

namespace npud::core {

// Gives a waiter its place in the queue.
//
// Users take turns, however many clients each has. Within one user's turns,
// waiters go by arrival, which priority moves by a fixed step, so that each
// reaches the front in the end. Nobody passes an exclusive request.
void Enqueue(State& state, Waiter waiter);

}  // namespace npud::core

#endif  // NPUD_DAEMON_CORE_FAIRNESS_H_
