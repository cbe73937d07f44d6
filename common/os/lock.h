// The standard mutex, with thread annotations.
//
// Not Abseil's: the first wait for one of those sleeps 3 ms to calibrate a
// clock, which a new client or worker cannot afford, and ThreadSanitizer cannot
// see into a system library's locks.

#ifndef NPUD_COMMON_OS_LOCK_H_
#define NPUD_COMMON_OS_LOCK_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace npud {

class ABSL_LOCKABLE Mutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  // Tells the analysis what it cannot see, and checks nothing.
  void AssumeHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

  // Lets go meanwhile. It may return early, so call it in a loop.
  void Wait(std::condition_variable& wake,
            std::chrono::steady_clock::time_point until =
                std::chrono::steady_clock::time_point::max())
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    std::unique_lock lock(mutex_, std::adopt_lock);
    if (until == std::chrono::steady_clock::time_point::max()) {
      wake.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    } else {
      wake.wait_until(lock, until);
    }
    lock.release();
  }

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE Locked {
 public:
  explicit Locked(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : mutex_(mutex) {
    mutex_.Lock();
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  Mutex& mutex_;
};

// Lets go of a held mutex for a scope.
class ABSL_SCOPED_LOCKABLE Unlocked {
 public:
  // The analysis does not take Abseil's annotation to be undone by the scope.
  explicit Unlocked(Mutex& mutex)
#ifdef __clang__
      __attribute__((release_capability(mutex)))
#endif
      : mutex_(mutex) {
    mutex_.Unlock();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() ABSL_UNLOCK_FUNCTION() { mutex_.Lock(); }

 private:
  Mutex& mutex_;
};

}  // namespace npud

#endif  // NPUD_COMMON_OS_LOCK_H_
