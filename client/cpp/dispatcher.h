// Carries out what the JobRouter decides.
//
// Callers do their own work where they can: a job is written, or put on the
// ring, by the thread that submits it, and taken off the ring by one that
// waits. Three threads do the rest:
// - The reader takes npud's answers and outlasts its restarts. It never writes,
//   since npud stops reading from a client that does not read.
// - The writer sends what no caller is there for, or can afford to wait for.
// - The timer ends jobs that have waited too long. It is not the writer, since
//   a stopped npud can hold that up.

#ifndef NPUD_CLIENT_CPP_DISPATCHER_H_
#define NPUD_CLIENT_CPP_DISPATCHER_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/job_router.h"
#include "client/cpp/pending_job.h"
#include "common/os/lock.h"
#include "proto/npud.pb.h"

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
  // Waits for the jobs submitted so far. Fails if npud falls silent.
  absl::Status AwaitAll();

 private:
  struct Barrier {
    uint64_t last_tag;
    size_t remaining;
    std::atomic<bool> passed;
  };
  // Jobs that have ended, and are done once they have dropped what they own.
  struct Ending {
    std::vector<PendingJob*> jobs;
    bool dropped = false;
  };

  struct Unwritten {
    std::shared_ptr<JobStream> stream;
    v1::Submission submission;
  };

  // The threads.
  void RunReader();
  void RunWriter();
  void RunTimer();
  void Serve(const std::shared_ptr<JobStream>& stream);

  // Each of these lets go of the lock for a while.
  void WaitUntil(const std::atomic<bool>& flag, Clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Send(PendingJob& job, std::optional<size_t> ring_to_ask)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitBuffers(const std::vector<PendingJob*>& jobs)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendCancels() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Follows every change to the router, and wakes whoever it concerns.
  void Update() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void MarkDone(PendingJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether a write of `bytes` could block, if npud has stopped reading.
  bool WriteMayBlock(size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool WriterHasWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // When the timer next has something to do.
  Clock::time_point NextTick() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Reconnector& reconnector_;
  std::thread reader_;
  std::thread writer_;
  std::thread timer_;

  Mutex mutex_;
  std::condition_variable wake_callers_, wake_reader_, wake_writer_,
      wake_timer_;
  JobRouter router_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<JobStream> stream_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Barrier> barriers_ ABSL_GUARDED_BY(mutex_);
  std::list<Ending> endings_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  Clock::time_point timer_wakes_ ABSL_GUARDED_BY(mutex_) = kNever;
  // A job is on its way to the stream, and nothing may overtake it.
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  // That job, if it was left to the writer.
  std::optional<Unwritten> unwritten_ ABSL_GUARDED_BY(mutex_);
  // At least what npud has yet to read of the stream.
  size_t unread_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool prepare_ ABSL_GUARDED_BY(mutex_) = false;
  bool releases_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_DISPATCHER_H_
