#ifndef NPUD_DAEMON_WORKER_STOPWATCH_H_
#define NPUD_DAEMON_WORKER_STOPWATCH_H_

#include <chrono>
#include <cstdint>
#include <utility>

namespace npud::worker {

class Stopwatch {
 public:
  // Nanoseconds since the last lap.
  uint64_t Lap() {
    const auto previous = std::exchange(last_, Clock::now());
    return std::chrono::nanoseconds(last_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_STOPWATCH_H_
