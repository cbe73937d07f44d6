// Which gated context gives way.
//
// Runs go straight to the driver, so the core knows of them only what gates
// report. It asks for a report before it acts on idleness, and the gate keeps a
// context that has been used since.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_SWAPPING_H_
#define NPUD_DAEMON_SCHEDULER_CORE_SWAPPING_H_

#include "absl/time/time.h"
#include "daemon/scheduler/core/eviction.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

// Makes room for one waiter, at others' cost. Valid until the state changes.
class Swapping {
 public:
  Swapping(State& state, Clock& clock, const Waiter& waiter)
      : state_(state), clock_(clock), waiter_(waiter) {}

  // Takes the least recently used context that passes `filter`, if that was
  // before `used_before` and it is idle enough. A waiter that needs more
  // contexts asks for more idleness, since a wrong guess then costs more.
  Step TakeIdle(SlotFilter filter, absl::Time used_before);

  // Takes a context, in use or not, from a program that is the waiter's junior
  // or has had its slice.
  Step TakeBusy(SlotFilter filter);

  // Takes all the gated contexts that pass `group`, or none. That costs their
  // programs the device, so it waits until the whole group has been idle for
  // its `idle_after`. A group that keeps no state goes after its slice too.
  Step TakeAll(SlotFilter group, Eviction reason);

  // The same for one program, of those with a context that passes `filter`.
  Step TakeWholeProgram(SlotFilter filter, Eviction reason);

  // Whether a decision is waiting for a report.
  bool undecided() const { return undecided_; }

 private:
  bool IsOthers(const Slot& slot) const;
  absl::Time LastUsed(const Slot& slot) const;
  // When it may be taken, if it is not used again.
  absl::Time IdleAt(const Slot& slot) const;
  absl::Duration IdleTime(const Slot& slot) const;
  Step AskForReport(HolderId holder);

  State& state_;
  Clock& clock_;
  const Waiter& waiter_;
  bool undecided_ = false;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_SWAPPING_H_
