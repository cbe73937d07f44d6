#ifndef NPUD_DAEMON_TELEMETRY_METRICS_H_
#define NPUD_DAEMON_TELEMETRY_METRICS_H_

#include <memory>
#include <string>

#include "daemon/telemetry/event.h"
#include "proto/status.pb.h"

namespace npud::daemon {

// npud's Prometheus metrics. Labels' values are words of npud's own, so the
// number of series is bounded. Only npud_blocker_info tells of one user, and
// only in numbers.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void Count(const Event& event);

  // The totals that the status shows too.
  v1::Counters Counters() const;

  // The text format, with gauges taken from `status`.
  std::string Render(const v1::DaemonStatus& status,
                     uint64_t history_dropped) const;

 private:
  struct Totals;

  const std::unique_ptr<Totals> totals_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_METRICS_H_
