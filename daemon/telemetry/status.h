#ifndef NPUD_DAEMON_TELEMETRY_STATUS_H_
#define NPUD_DAEMON_TELEMETRY_STATUS_H_

#include <sys/types.h>
#include <string>
#include "common/device/device.h"
#include "daemon/session/session.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/device/monitor.h"
#include "daemon/device/worker_pool.h"
#include "daemon/rpc/connections.h"
#include "proto/status.pb.h"
#include "proto/worker.pb.h"
#include "absl/time/time.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// Says how npud is doing, without touching the device. It also feeds events to
// the log and the metrics, and records the device's own.
class Reporter {
 public:
  // `opened` is empty until the device is open.
  Reporter(const Device& device, const wire::Opened& opened,
           const WorkerPool& pool, const Monitor& monitor,
           const SessionEnvironment& environment,
           const Connections& connections);

  v1::Device DescribeDevice() const;
  v1::DaemonStatus Status(uid_t viewer) const;
  // One printable line, for `systemctl status`.
  std::string StatusLine() const;
  std::string RenderMetrics() const { return metrics_.Render(Status(0)); }

  // Records how the device has changed. It runs by itself when the core
  // settles.
  void RecordChanges();

 private:
  const Device& device_;
  const wire::Opened& opened_;
  const WorkerPool& pool_;
  const Monitor& monitor_;
  const SessionEnvironment& environment_;
  const Connections& connections_;
  Metrics metrics_;
  // As last recorded.
  Health::State state_ = Health::State::kOpening;
  int outsiders_ = 0;
};

// Adds what the core knows, as `viewer` may see it: the budget, the contexts,
// the queue, the reservations and their counters.
void ReportLedger(const Arbiter& arbiter, uid_t viewer, absl::Time now,
                  v1::DaemonStatus& status);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_STATUS_H_
