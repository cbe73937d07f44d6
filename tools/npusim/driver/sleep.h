// Waits that end within microseconds of their deadline.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_SLEEP_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_SLEEP_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "tools/npusim/model/clock.h"

namespace npud::sim {

using Lock = std::unique_lock<std::mutex>;

// Takes the one lock that guards all of this process's driver state. It is
// never held while waiting, and is safe across fork.
Lock LockDriver();

// A condition variable that reports signals and survives fork.
class Event {
 public:
  // Releases `lock` until `deadline` or Notify, spinning for the last `spin`
  // because timers fire late. Returns false if a signal would have made a real
  // ioctl fail with EINTR.
  bool WaitUntil(Lock& lock, Nanos deadline, Nanos spin);

  // REQUIRES: the driver lock is held.
  void Notify();

 private:
  std::atomic<uint32_t> changes_ = 0;
  int waiters_ = 0;
};

// Releases `lock` until `deadline`, whatever signals arrive.
void SleepUntil(Lock& lock, Nanos deadline, Nanos spin);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_SLEEP_H_
