#ifndef NPUD_DAEMON_EXECUTOR_JOB_QUEUE_H_
#define NPUD_DAEMON_EXECUTOR_JOB_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/statusor.h"
#include "daemon/scheduler/core/types.h"
#include "daemon/executor/domain.h"
#include "daemon/telemetry/event_log.h"
#include "daemon/session/job_check.h"
#include "common/loop/event_loop.h"

namespace npud::daemon {

// One connection's jobs. They go to the domain one at a time, by priority and
// then in order, so a job sees what earlier ones wrote, and a flood from one
// client takes one place in the machine's queue.
class JobQueue {
 public:
  // Job::origin() has it.
  using JobId = uint64_t;
  using Done = std::function<void(absl::StatusOr<v1::JobResult>)>;

  // `domain` runs the jobs that are not pinned.
  JobQueue(EventLoop& loop, EventLog& events, Domain& domain,
           core::TenantId tenant)
      : loop_(loop), events_(events), domain_(domain), tenant_(tenant) {}
  // Every unfinished job gets an error. One that is running goes on unheard.
  ~JobQueue();

  // `done` is called exactly once, and never from within this call.
  JobId Add(Job job, Done done);

  // Ends a job with `cause` if it has not started: at once, or if a worker has
  // it, when that hands it back unclaimed.
  void Cancel(JobId id, const absl::Status& cause);
  void CancelAll(const absl::Status& cause);

  // While held, no further job starts.
  void SetHeld(bool held);

  bool contains(JobId id) const { return entries_.contains(id); }
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Job job;
    Done done;
    EventLoop::Handle deadline;
  };

  // The job that the domain has.
  struct Current {
    JobId id;
    Domain* domain;
    Domain::TaskId task;
  };

  // Sorts the most urgent first.
  std::pair<int, JobId> Rank(JobId id) const;
  void Park(JobId id);
  void StartNext();
  void End(JobId id, absl::StatusOr<v1::JobResult> result);

  EventLoop& loop_;
  EventLog& events_;
  Domain& domain_;
  const core::TenantId tenant_;
  std::map<JobId, Entry> entries_;
  std::set<std::pair<int, JobId>> parked_;
  std::optional<Current> current_;
  bool held_ = false;
  // Tells the domain's callback whether this object still exists.
  const std::shared_ptr<JobQueue*> self_ = std::make_shared<JobQueue*>(this);
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_JOB_QUEUE_H_
