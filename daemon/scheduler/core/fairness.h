#ifndef NPUD_DAEMON_SCHEDULER_CORE_FAIRNESS_H_
#define NPUD_DAEMON_SCHEDULER_CORE_FAIRNESS_H_

#include "daemon/scheduler/core/state.h"

namespace npud::core {

// Gives a waiter its place in the queue.
//
// Users take turns, however many clients each has. Within one user's turns,
// waiters go by arrival, which priority moves by a fixed step, so that each
// reaches the front in the end. Nobody is placed ahead of an exclusive request.
void Enqueue(State& state, Waiter waiter);

// The place of a program whose slice is running: behind its seniors only.
void EnqueueBySeniority(State& state, Waiter waiter);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_FAIRNESS_H_
