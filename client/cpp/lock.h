// The standard mutex, with thread annotations.
//
// Not Abseil's: the first wait for one of those sleeps 3 ms to calibrate a
// clock, which a short-lived client cannot afford.

#ifndef NPUD_CLIENT_CPP_LOCK_H_
#define NPUD_CLIENT_CPP_LOCK_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace npud::client {

class ABSL_LOCKABLE Mutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

  // Lets go meanwhile. It may return early, so call it in a loop.
  void Wait(std::condition_variable& wake,
            std::chrono::steady_clock::time_point until =
                std::chrono::steady_clock::time_point::max())
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    std::unique_lock lock(mutex_, std::adopt_lock);
    if (until == std::chrono::steady_clock::time_point::max()) {
      wake.wait(lock);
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
  explicit Unlocked(Mutex& mutex) ABSL_UNLOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.Unlock();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() ABSL_UNLOCK_FUNCTION() { mutex_.Lock(); }

 private:
  Mutex& mutex_;
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_LOCK_H_
