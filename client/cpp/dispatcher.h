// Carries out what the JobRouter decides.
//
// Callers do their own work where they can: a job is written, or put on the
// ring, by the thread that submits it, and taken off the ring by one that
// waits. Two threads do the rest. The reader takes npud's answers and outlasts
// its restarts. It never writes, since npud stops reading from a client that
// does not read. The keeper does whatever no caller is there for.

#ifndef NPUD_CLIENT_CPP_DISPATCHER_H_
#define NPUD_CLIENT_CPP_DISPATCHER_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/job_router.h"
#include "client/cpp/pending_job.h"
#include "common/os/lock.h"
#include "common/ring/ring.h"

namespace npud::client {

class JobStream;
class Reconnector;

// Thread-safe.
class Dispatcher {
 public:
  Dispatcher(Reconnector& reconnector, JobRouter::Options options)
      : reconnector_(reconnector), router_(options) {}

  absl::Status Start();
  // Closes the reconnector, ends every job and joins the threads. Call it once.
  void Close();

  // Opens the stream in the background, since a job is likely to follow.
  void Prepare();
  // Has the link's releases sent in the background.
  void SendReleases();

  // The job must stay valid until it is done, which it will be in any case.
  void Submit(PendingJob& job);
  void Cancel(PendingJob& job);
  void Await(const PendingJob& job, Clock::time_point deadline);
  // Waits for the jobs submitted so far.
  void AwaitAll();

 private:
  struct Barrier {
    uint64_t last_tag;
    size_t remaining;
    std::atomic<bool> passed;
  };

  // The threads.
  void Read();
  void Keep();
  void Serve(const std::shared_ptr<JobStream>& stream);

  // Each of these lets go of the lock for a while.
  void WaitUntil(const std::atomic<bool>& flag, Clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Send(PendingJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitBuffers(const std::vector<PendingJob*>& jobs)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendCancels() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Follows every change to the router, and wakes whoever it concerns.
  void Settle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void MarkDone(PendingJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // When the keeper next has something to do.
  Clock::time_point NextChore() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Reconnector& reconnector_;
  std::thread reader_;
  std::thread keeper_;

  Mutex mutex_;
  std::condition_variable wake_callers_, wake_reader_, wake_keeper_;
  JobRouter router_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<JobStream> stream_ ABSL_GUARDED_BY(mutex_);
  ring::SpinBudget spin_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Barrier> barriers_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point keeper_wakes_ ABSL_GUARDED_BY(mutex_) = kNever;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool prepare_ ABSL_GUARDED_BY(mutex_) = false;
  bool releases_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_DISPATCHER_H_
