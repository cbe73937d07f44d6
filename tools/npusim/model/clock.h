#ifndef NPUD_TOOLS_NPUSIM_MODEL_CLOCK_H_
#define NPUD_TOOLS_NPUSIM_MODEL_CLOCK_H_

#include <cstdint>
#include <ctime>

namespace npud::sim {

// A duration, or a time on CLOCK_MONOTONIC.
using Nanos = int64_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
// Small enough that a sum of all the device's jobs cannot overflow.
inline constexpr Nanos kForever = Nanos{1} << 54;
inline constexpr Nanos kNever = INT64_MAX;

inline Nanos Now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_CLOCK_H_
