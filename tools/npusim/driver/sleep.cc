#include "tools/npusim/driver/sleep.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>

namespace npud::sim {
namespace {

constinit std::mutex driver_mutex;

// The kernel restarts an ioctl if the signal's handler asks for that. Which
// signal arrived is unknown here, so any such handler counts.
bool SomeHandlerRestarts() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action;
    if (sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
        (action.sa_flags & SA_RESTART) != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

Lock LockDriver() {
  static constexpr auto kUnlock = [] { driver_mutex.unlock(); };
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { driver_mutex.lock(); }, kUnlock, kUnlock);
  return Lock(driver_mutex);
}

bool Event::WaitUntil(Lock& lock, Nanos deadline, Nanos spin) {
  const uint32_t seen = changes_;
  const Nanos wake = deadline - spin;
  bool interrupted = false;
  ++waiters_;
  lock.unlock();
  if (wake > Now()) {
    const timespec time = {wake / kSecond, wake % kSecond};
    interrupted = syscall(SYS_futex, &changes_, FUTEX_WAIT_BITSET_PRIVATE, seen,
                          &time, nullptr, FUTEX_BITSET_MATCH_ANY) != 0 &&
                  errno == EINTR;
  }
  for (Nanos now = Now(); now >= wake && now < deadline && changes_ == seen;) {
    now = Now();
  }
  lock.lock();
  --waiters_;
  return !interrupted || SomeHandlerRestarts();
}

void Event::Notify() {
  ++changes_;
  if (waiters_ > 0) syscall(SYS_futex, &changes_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void SleepUntil(Lock& lock, Nanos deadline, Nanos spin) {
  Event never;
  while (Now() < deadline) never.WaitUntil(lock, deadline, spin);
}

}  // namespace npud::sim
