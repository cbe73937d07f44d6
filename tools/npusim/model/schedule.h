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

// Queues a job that takes `cost`, or kForever to hang. Returns its sequence
// number.
// REQUIRES: the outcome of the job kJobsInFlight before it has been collected.
uint64_t Submit(Device& device, Context& context, Nanos cost,
                uint32_t commands);

struct Progress {
  Outcome outcome = Outcome::kPending;
  bool started = false;
  uint32_t epoch = 0;
  // Unless a process dies or a setting changes, nothing happens before this.
  Nanos next_change = kNever;
};

Progress Look(Device& device, Context& context, uint64_t sequence);

// Ends the context's jobs, the oldest with `oldest`, and wipes its state.
void Reset(Device& device, Context& context, Outcome oldest);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_SCHEDULE_H_
