#ifndef NPUD_DAEMON_TELEMETRY_STATUS_H_
#define NPUD_DAEMON_TELEMETRY_STATUS_H_

#include <functional>
#include <string>

#include "common/device/device.h"
#include "daemon/device/monitor.h"
#include "daemon/device/worker_pool.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/telemetry/event_log.h"
#include "daemon/telemetry/metrics.h"
#include "proto/status.pb.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// Says how npud is doing, without touching the device. It also feeds events to
// the log and the metrics, and records the device's own.
class Reporter {
 public:
  // Each must outlive the reporter.
  struct Sources {
    const EventLoop& loop;
    const Device& device;
    // Empty until the device is open.
    const wire::Opened& opened;
    const Arbiter& arbiter;
    const WorkerPool& pool;
    const Monitor& monitor;
    // Adds the connections, and what this user has stored.
    std::function<void(const UserId&, v1::DaemonStatus&)> add_clients;
    // How many events could not be stored.
    std::function<uint64_t()> history_dropped;
  };

  Reporter(Sources sources, EventLog& events);

  v1::Device DescribeDevice() const;
  v1::DaemonStatus Status(const Viewer& viewer) const;
  // One printable line, for `systemctl status`.
  std::string StatusLine() const;
  std::string RenderMetrics() const {
    return metrics_.Render(Status({}), sources_.history_dropped());
  }

  // Records how the device has changed since the last call.
  void RecordChanges();

 private:
  const Sources sources_;
  EventLog& events_;
  Metrics metrics_;
  // As last recorded.
  Health::State state_ = Health::State::kOpening;
  int outsiders_ = 0;
  const char* power_mode_ = "";
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_STATUS_H_
