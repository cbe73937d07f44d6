// When jobs run. Nothing ticks: the schedule follows from the submissions, and
// whoever looks at the device first brings it up to date. So a stopped process
// holds nobody up.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_SCHEDULE_H_
#define NPUD_TOOLS_NPUSIM_MODEL_SCHEDULE_H_

#include <cstdint>

#include "tools/npusim/model/device.h"

namespace npud::sim {

// Applies all that happens up to `now`: starts, ends, the watchdog, suspension.
void Advance(Device& device, Nanos now);

// Notes activity, resuming the device if need be. Returns when it is awake.
Nanos Wake(Device& device);

struct Work {
  Nanos cost = 0;  // kForever to hang.
  uint32_t commands = 1;
  Nanos delay = 0;  // Spent on the array before anything else.
  Nanos not_before = 0;
};

// Notes that the context's job comes next on its columns. Its state is lost if
// another context's came last.
void TakeColumns(Device& device, Context& context);

// Queues a job, and returns its sequence number.
// REQUIRES: the outcome of the job kJobsInFlight before it has been collected.
uint64_t Submit(Device& device, Context& context, const Work& work);

struct Progress {
  Outcome outcome = Outcome::kPending;
  bool moves = false;  // The time has come for its data.
  // Unless a process dies or a setting changes, nothing happens before this.
  Nanos next_change = kNever;
};

Progress Look(Device& device, Context& context, uint64_t sequence);

// Ends the context's jobs, the oldest with `oldest`, and wipes its state.
void Reset(Device& device, Context& context, Outcome oldest);

// The earliest that the context's last job can end.
// REQUIRES: it is busy.
Nanos EarliestIdle(Device& device, Context& context);

// Restarts the firmware, as after a suspend: all jobs end, and all state is
// lost.
void PowerCycle(Device& device);

// Removes the contexts of closed files whose last run has ended.
void ReleaseOrphans(Device& device);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_SCHEDULE_H_
