// The client's half of the fast path: which jobs get a route, and its end of
// the ring in common/ring/ring.h.

#ifndef NPUD_CLIENT_CPP_FAST_PATH_H_
#define NPUD_CLIENT_CPP_FAST_PATH_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cpp/pending_job.h"
#include "common/ring/ring.h"
#include "npud/job.h"

namespace npud::client {

// What jobs with the same kernels, arguments and options have in common. It
// keeps none of those alive.
struct Shape {
  // When one was last sent to npud or answered by it.
  Clock::time_point seen = Clock::time_point::min();
  uint64_t opening = 0;  // The one in which `route` was granted.
  uint32_t route = 0;
};

// Whether a job of its shape went to npud, or came back, a moment ago.
bool IsRepeat(const PendingJob& job, Clock::time_point now);

// Recognises repeated jobs, and decides when one is worth a route. One for each
// client. Not thread-safe.
class Routes {
 public:
  // Null if the job cannot have a route. Allocates only for a new shape.
  std::shared_ptr<Shape> ShapeOf(const PendingJob& job);

  // The job's route on the open ring, or 0.
  uint32_t RouteOf(const PendingJob& job) const {
    return job.shape && job.shape->opening == opening_ ? job.shape->route : 0;
  }

  // Call once for each job that goes to npud. Says whether to ask for a route.
  bool OnSend(const PendingJob& job, Clock::time_point now);
  // npud's answer to such a request. Returns whether it is a route.
  bool OnAnswer(const PendingJob& job, uint32_t route, Clock::time_point now);
  // Forgets every route. The ring completed `carried` jobs.
  void OnRingEnd(uint64_t carried, Clock::time_point now);

 private:
  // A request stalls the jobs behind it, so one that did not pay is followed by
  // more and more jobs that do not ask.
  void BackOff(Clock::time_point now);

  std::map<std::vector<uint64_t>, std::shared_ptr<Shape>> shapes_;
  std::vector<uint64_t> key_;  // Reused by every look-up.
  uint64_t opening_ = 1;
  uint32_t backoff_ = 0;
  uint32_t jobs_to_skip_ = 0;
  Clock::time_point backoff_end_;
};

// Whatever the worker writes, each job that is pushed comes back exactly once:
// from Collect, Close or End. Not thread-safe.
//
//   unused -Opened-> open -Close-> closing -End-> unused
class RingQueue {
 public:
  using JobSink = absl::FunctionRef<void(PendingJob&)>;

  // Waits for the worker without the lock that guards the ring.
  struct Watch {
    // Returns after a completion, a closing or `timeout`, or once `stop` holds
    // and the ring has been nudged.
    void Wait(absl::FunctionRef<bool()> stop, std::chrono::nanoseconds spin,
              std::chrono::nanoseconds timeout) const;

    std::shared_ptr<ring::Ring> untrusted;
    uint64_t collected;
  };

  // Call before each request for a route, when no other is unanswered. Only
  // then is it certain that no worker is about to open a ring that has ended.
  void Offer(std::shared_ptr<ring::Ring> ring);
  // npud has granted a route on the ring that was offered.
  void Opened();

  bool open() const { return state_ == State::kOpen; }
  bool closing() const { return state_ == State::kClosing; }
  bool busy() const { return collected_ < pushed_; }
  bool full() const { return pushed_ - collected_ == ring::kCapacity; }
  // How many jobs this opening has completed.
  uint64_t collected() const { return collected_; }

  // The ring must be open and not full.
  void Push(uint32_t route, PendingJob& job);
  // Hands back the jobs that have completed, in order.
  void Collect(absl::FunctionRef<void(PendingJob&, const Timing&)> completed);
  // Whether an open ring was closed by the other side, or makes no sense.
  bool ShouldClose() const;
  // Shows the jobs that the worker has not claimed so far.
  void ForEachUnclaimed(JobSink visit) const;
  // Hands back the jobs that certainly will not run.
  void Close(JobSink unclaimed);
  // After Close, once the worker has let go. Hands back the last `count` jobs,
  // which it claimed and did not start.
  void TakeBack(uint64_t count, JobSink not_started);
  // After that. Hands back those that may have.
  void End(JobSink unfinished);

  // What may be said of the completions that have been seen so far.
  bool state_kept() const { return untrusted_->state_kept != 0; }

  // The ring must be open.
  Watch watch() const { return {untrusted_, collected_}; }
  void Nudge() const;

 private:
  enum class State { kUnused, kOpen, kClosing };

  PendingJob& JobAt(uint64_t entry) const {
    return *jobs_[entry % ring::kCapacity];
  }

  State state_ = State::kUnused;
  std::shared_ptr<ring::Ring> untrusted_;
  std::vector<PendingJob*> jobs_;
  uint64_t pushed_ = 0;
  uint64_t collected_ = 0;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_FAST_PATH_H_
