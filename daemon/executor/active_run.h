// Puts how a task ended into the client's terms.

#ifndef NPUD_DAEMON_EXECUTOR_ACTIVE_RUN_H_
#define NPUD_DAEMON_EXECUTOR_ACTIVE_RUN_H_

#include <cstdint>

#include "absl/status/status.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/executor/job.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// Whether a run has the NPU to itself. The watchdog hits bystanders too, so
// only then does a timeout prove who hung.
class Solitude {
 public:
  // Make it as the run starts.
  explicit Solitude(const Arbiter& arbiter);

  bool Lasted(const Arbiter& arbiter) const;

 private:
  bool alone_;
  uint64_t grants_;
};

// How many contexts npud knows to be on the device.
uint32_t LiveContexts(const Arbiter& arbiter);

// The outcome of a run that npud ends.
wire::Finished TimedOut(absl::Duration run_timeout);

// The state, and for a failure all that is known of its cause.
v1::JobResult Interpret(const wire::Finished& untrusted, bool alone);

// The error of a job that waited for all of `timeout`.
absl::Status QueueDeadlineError(absl::Duration timeout, const Arbiter& arbiter);

// What the client is told when the core denies its task a lease.
absl::Status DenialError(core::Denial denial, const Task& task,
                         const Arbiter& arbiter);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_ACTIVE_RUN_H_
