#ifndef NPUD_DAEMON_WORKER_TURNSTILE_H_
#define NPUD_DAEMON_WORKER_TURNSTILE_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "common/os/lock.h"

namespace npud::worker {

// Lets a worker's threads run in one context at a time. Runs in two contexts
// at once have given wrong output on npu1, and a switch costs up to 50
// dispatches, so a busy context keeps its turn for a slice. Contexts then
// follow in order of arrival. Thread-safe.
class Turnstile {
 public:
  struct Leaver {
    void operator()(Turnstile* turnstile) const { turnstile->Leave(returning); }
    bool returning = false;
  };
  using Pass = std::unique_ptr<Turnstile, Leaver>;

  // Null if other contexts keep it waiting for long: it is then better off in
  // npud's queue, which has deadlines and cancellation. A caller that is
  // `returning` is likely to enter again within microseconds of leaving.
  Pass Enter(uint64_t slot, bool returning) ABSL_LOCKS_EXCLUDED(mutex_);

  // For one who is inside: whether it may start more without entering anew.
  bool MayStay() ABSL_LOCKS_EXCLUDED(mutex_);

  // For a worker that is ending. From then on, Enter and BlockIfHalted never
  // return.
  void Halt() { halted_ = true; }
  void BlockIfHalted() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Waiter {
    uint64_t slot = 0;
    bool admitted = false;
  };

  bool HasTurn() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Await(Waiter& waiter) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SwitchTo(uint64_t slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Leave(bool returning) ABSL_LOCKS_EXCLUDED(mutex_);

  std::atomic<bool> halted_ = false;
  Mutex mutex_;
  std::condition_variable changed_;
  uint64_t current_ ABSL_GUARDED_BY(mutex_) = 0;
  int inside_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Waiter*> waiting_ ABSL_GUARDED_BY(mutex_);
  // Meaningful while others wait.
  Clock::time_point slice_end_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point kept_until_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_TURNSTILE_H_
