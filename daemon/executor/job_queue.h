#ifndef NPUD_DAEMON_EXECUTOR_JOB_QUEUE_H_
#define NPUD_DAEMON_EXECUTOR_JOB_QUEUE_H_

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "daemon/executor/job.h"

namespace npud::daemon {

// One connection's jobs. They go to their domains one at a time, by priority
// and then in order, so a job sees what earlier ones wrote, and a flood from
// one client takes one place in the machine's queue. A job's legs follow one
// another with no other job between them.
class JobQueue {
 public:
  JobQueue(const ExecutorEnvironment& environment, core::TenantId tenant)
      : environment_(environment), tenant_(tenant) {}
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;
  // Every unfinished job is cancelled. One that has started is abandoned.
  ~JobQueue();

  // Its `on_end` is called exactly once, and never from within this call.
  void Add(const std::shared_ptr<Job>& job);

  // Ends a job with `end` if it has not started: at once, or if a worker has
  // it, when that hands it back unclaimed.
  void EndUnstarted(JobId id, const JobEnd& end);
  void EndAllUnstarted(const JobEnd& end);

  // While held, no further job starts.
  void SetHeld(bool held);

  // For after a job has ceased `filling`.
  void StartNext();

  bool contains(JobId id) const { return entries_.contains(id); }
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    std::function<void(JobEnd)> tell_client;
    EventLoop::Handle deadline;
  };

  void StartLeg(const std::shared_ptr<Job>& job);
  void OnLegEnd(JobId id, JobEnd end);
  // As EndUnstarted, for its present leg.
  void Interrupt(Job& job, const JobEnd& end);
  // The deadline is for starting. In kWaiting it is left to the core, which
  // gives a job whose slot is already granted 2 s to load its context.
  void ExpireAt(JobId id, absl::Time time);
  void End(JobId id, JobEnd end);

  const ExecutorEnvironment& environment_;
  const core::TenantId tenant_;
  std::map<JobId, Entry> entries_;
  // Those in kQueued, the most urgent first.
  std::set<std::pair<int, JobId>> queued_;
  // The one that a domain has.
  Job* current_ = nullptr;
  bool held_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_JOB_QUEUE_H_
