// The client's end of the ring in common/ring/ring.h.

#ifndef NPUD_CLIENT_CPP_RING_QUEUE_H_
#define NPUD_CLIENT_CPP_RING_QUEUE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cpp/pending_job.h"
#include "common/ring/ring.h"
#include "npud/job.h"

namespace npud::client {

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
    void Wait(absl::FunctionRef<bool()> stop, ring::Spin spin,
              std::chrono::nanoseconds timeout) const;

    std::shared_ptr<ring::Ring> untrusted;
    uint64_t collected;
    // The ring itself may have been reset by the time that this is looked at.
    std::shared_ptr<const std::atomic<bool>> closed;
  };

  // Call before each request for a route.
  void Offer(const AttachedRing& ring);
  // npud has granted a route on the ring that was offered.
  void Opened();

  uint64_t buffer() const { return buffer_; }
  bool open() const { return state_ == State::kOpen; }
  bool closing() const { return state_ == State::kClosing; }
  bool busy() const { return collected_ < pushed_; }
  bool full() const { return pushed_ - collected_ == ring::kCapacity; }
  // How many jobs this opening has completed.
  uint64_t collected() const { return collected_; }
  uint64_t unfinished() const { return pushed_ - collected_; }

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
  // After Close, once the worker has let go. Hands back, in order, the jobs
  // that it claimed and did not complete.
  void End(JobSink unfinished);
  // After that, if it is npud that has reported the end. Lets npud open it
  // again.
  void Reset() const { untrusted_->Reset(); }

  // What may be said of the completions that have been seen so far.
  bool state_kept() const { return untrusted_->state_kept != 0; }

  // The ring must be open.
  Watch watch() const { return {untrusted_, collected_, closed_}; }
  void Nudge() const;
  // The ring must be busy.
  const PendingJob& oldest() const { return JobAt(collected_); }

 private:
  enum class State { kUnused, kOpen, kClosing };

  PendingJob& JobAt(uint64_t entry) const {
    return *jobs_[entry % ring::kCapacity];
  }

  State state_ = State::kUnused;
  std::shared_ptr<ring::Ring> untrusted_;
  uint64_t buffer_ = 0;
  std::shared_ptr<std::atomic<bool>> closed_;
  std::vector<PendingJob*> jobs_;
  uint64_t pushed_ = 0;
  uint64_t collected_ = 0;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_RING_QUEUE_H_
