#ifndef NPUD_COMMON_OS_SLEEP_WATCH_H_
#define NPUD_COMMON_OS_SLEEP_WATCH_H_

#include <cstdint>
#include <ctime>
#include <utility>

namespace npud {

// The time since boot, with the system's sleeps.
inline int64_t BootNanoseconds(clockid_t clock = CLOCK_BOOTTIME) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Notices that the whole system was suspended: one clock then gains on another.
class SleepWatch {
 public:
  SleepWatch() { Slept(); }

  // Whether it has slept since the last call.
  bool Slept() {
    const int64_t before = BootNanoseconds(CLOCK_MONOTONIC);
    const int64_t with_sleeps = BootNanoseconds();
    const int64_t after = BootNanoseconds(CLOCK_MONOTONIC);
    // Bounds, since this thread can be held up between the readings.
    return with_sleeps - after >
           std::exchange(asleep_at_most_, with_sleeps - before);
  }

 private:
  int64_t asleep_at_most_ = 0;
};

}  // namespace npud

#endif  // NPUD_COMMON_OS_SLEEP_WATCH_H_
