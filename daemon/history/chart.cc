#include "daemon/history/chart.h"

#include <algorithm>

namespace npud::daemon {

void Chart::Add(Series series, int64_t from_us, int64_t until_us,
                double level) {
  if (from_us < 0 || until_us <= from_us) return;
  if (from_us < from_us_ || until_us > until_us_) Cover(from_us, until_us);
  for (int64_t n = from_us >> shift_; n << shift_ < until_us; ++n) {
    const int64_t overlap =
        std::min(until_us, (n + 1) << shift_) - std::max(from_us, n << shift_);
    sums_[n % kPeriods][series] += level * static_cast<double>(overlap);
  }
}

void Chart::Cover(int64_t from_us, int64_t until_us) {
  from_us = std::min(from_us, from_us_);
  until_us = std::max(until_us, until_us_);
  int shift = shift_;
  while ((until_us >> shift) - (from_us >> shift) >= kPeriods) ++shift;
  if (shift != shift_) {
    decltype(sums_) merged = {};
    for (int64_t n = from_us_ >> shift_; n <= until_us_ >> shift_; ++n) {
      for (const Series series : {kSlots, kWaiters}) {
        merged[(n >> (shift - shift_)) % kPeriods][series] +=
            sums_[n % kPeriods][series];
      }
    }
    sums_ = merged;
    shift_ = shift;
  }
  from_us_ = from_us;
  until_us_ = until_us;
}

v1::Report::Chart Chart::Finish() const {
  v1::Report::Chart chart;
  if (until_us_ == 0) return chart;
  const int64_t period = int64_t{1} << shift_;
  chart.set_start_us(from_us_ >> shift_ << shift_);
  chart.set_period_us(period);
  for (int64_t n = from_us_ >> shift_; n << shift_ < until_us_; ++n) {
    chart.add_slots(sums_[n % kPeriods][kSlots] / static_cast<double>(period));
    chart.add_waiters(sums_[n % kPeriods][kWaiters] /
                      static_cast<double>(period));
  }
  return chart;
}

}  // namespace npud::daemon
