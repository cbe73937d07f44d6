// Sums spans of time into equal periods, without knowing their range
// beforehand.

#ifndef NPUD_DAEMON_HISTORY_CHART_H_
#define NPUD_DAEMON_HISTORY_CHART_H_

#include <array>
#include <cstdint>

#include "proto/admin.pb.h"

namespace npud::daemon {

class Chart {
 public:
  enum Series { kSlots, kWaiters };

  // Adds `level` from one time to the other, in microseconds since 1970.
  void Add(Series series, int64_t from_us, int64_t until_us, double level);

  // At most kPeriods, from the first span to the last.
  v1::Report::Chart Finish() const;

  static constexpr int64_t kPeriods = 256;

 private:
  // Doubles the period until that range fits too.
  void Cover(int64_t from_us, int64_t until_us);

  // A period has 2^shift_ microseconds. Number N is at N % kPeriods.
  int shift_ = 10;
  int64_t from_us_ = INT64_MAX;
  int64_t until_us_ = 0;
  std::array<std::array<double, 2>, kPeriods> sums_ = {};
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_CHART_H_
