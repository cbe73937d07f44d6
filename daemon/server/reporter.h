#ifndef NPUD_DAEMON_SERVER_REPORTER_H_
#define NPUD_DAEMON_SERVER_REPORTER_H_

#include <sys/types.h>

#include <string>

#include "daemon/device/device.h"
#include "daemon/jobs/session.h"
#include "daemon/metrics/metrics.h"
#include "daemon/monitor/monitor.h"
#include "daemon/pool/worker_pool.h"
#include "daemon/server/connections.h"
#include "proto/status.pb.h"
#include "proto/worker.pb.h"

namespace npud {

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
  core::Health::State state_ = core::Health::State::kOpening;
  int outsiders_ = 0;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_REPORTER_H_
