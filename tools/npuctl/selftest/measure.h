#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_MEASURE_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_MEASURE_H_

#include <algorithm>
#include <chrono>
#include <vector>

namespace npud::selftest {

// How many warm runs a median is taken over, unless a second has passed.
inline constexpr size_t kWarmRuns = 200;

template <typename Function>
double Milliseconds(Function function) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  function();
  return std::chrono::duration<double, std::milli>(Clock::now() - start)
      .count();
}

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

template <typename Function>
double WarmMicroseconds(Function run) {
  std::vector<double> times;
  double total_ms = 0;
  while (times.size() < kWarmRuns && (times.size() < 3 || total_ms < 1000)) {
    total_ms += times.emplace_back(Milliseconds(run));
  }
  return 1000 * Median(times);
}

}  // namespace npud::selftest

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_MEASURE_H_
