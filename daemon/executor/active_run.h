#ifndef NPUD_DAEMON_EXECUTOR_ACTIVE_RUN_H_
#define NPUD_DAEMON_EXECUTOR_ACTIVE_RUN_H_

#include <functional>
#include <optional>

#include "absl/time/time.h"
#include "daemon/executor/context_host.h"
#include "daemon/executor/job.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// A time in which a worker may have something on the NPU: one job, or the
// entries of an open ring. It ends a run that hangs, and says who is to blame.
//
// Only the worker's death ends a run early. Until then the NPU may be writing
// to the client's buffers, so the verdict waits here until the driver has let
// go.
class ActiveRun {
 public:
  // A reading of whether one run has the NPU to itself. The watchdog hits
  // bystanders too, so only then does a timeout prove who hung.
  using Alone = std::optional<uint64_t>;

  ActiveRun(const ExecutorEnvironment& environment, ContextHost& host,
            absl::Duration timeout)
      : environment_(environment),
        host_(host),
        timeout_(timeout),
        began_(ReadAlone()) {}

  Alone ReadAlone() const;
  // For a ring: its latest run began after this reading.
  void set_began(Alone reading) { began_ = reading; }
  // For a ring: that of what it is running now.
  void set_timeout(absl::Duration timeout) { timeout_ = timeout; }

  // The run has passed its timeout.
  void TimeOut();

  // Takes the worker's report of an end. Returns false if the run may still be
  // on the NPU, in which case it ends with the worker.
  bool Accept(const wire::Finished& untrusted);

  void OnWorkerDied(Exit exit);

  // Its client has gone. Once a healthy short run would have ended, it becomes
  // expendable() and calls back.
  void Abandon(std::function<void()> on_expendable);

  // Puts an end into the client's terms, and tells the device's watcher what it
  // shows. `created_for` is the job, if the run is the first in its context.
  JobEnd Judge(const wire::Finished& untrusted, const Job* created_for) const;

  absl::Duration timeout() const { return timeout_; }
  // Set if it ends with the worker.
  const std::optional<wire::Finished>& verdict() const { return verdict_; }
  bool abandoned() const { return abandoned_; }
  bool expendable() const { return expendable_; }

 private:
  void EndWithWorker(wire::Finished verdict);

  const ExecutorEnvironment& environment_;
  ContextHost& host_;
  absl::Duration timeout_;
  Alone began_;
  std::optional<wire::Finished> verdict_;
  // The verdict is for its own timeout, which says nothing of the device.
  bool overran_ = false;
  bool abandoned_ = false;
  bool expendable_ = false;
  EventLoop::Handle grace_;
};

// How many contexts npud knows to be on the device.
uint32_t LiveContexts(const Arbiter& arbiter);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_ACTIVE_RUN_H_
