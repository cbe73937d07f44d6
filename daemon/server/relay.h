#ifndef NPUD_DAEMON_SERVER_RELAY_H_
#define NPUD_DAEMON_SERVER_RELAY_H_

#include <mutex>

#include "absl/functional/function_ref.h"

namespace npud {

// Has one of several threads do all the work until it meets something slow.
// Threads that all poll a completion queue wake each other for every event.
class Relay {
 public:
  // Repeats `step` until it returns false, each time after waiting for the
  // baton unless this thread has kept it.
  void Run(absl::FunctionRef<bool()> step) {
    std::unique_lock<std::mutex> baton(mutex_, std::defer_lock);
    baton_ = &baton;
    do {
      if (!baton.owns_lock()) baton.lock();
    } while (step());
    baton_ = nullptr;
  }

  // From within a step: lets another thread take over while this one finishes.
  static void HandOver() {
    if (baton_ != nullptr && baton_->owns_lock()) baton_->unlock();
  }

 private:
  static inline thread_local std::unique_lock<std::mutex>* baton_ = nullptr;

  std::mutex mutex_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_RELAY_H_
