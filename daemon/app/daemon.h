#ifndef NPUD_DAEMON_APP_DAEMON_H_
#define NPUD_DAEMON_APP_DAEMON_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/device/device.h"
#include "common/loop/event_loop.h"
#include "daemon/app/options.h"
#include "daemon/device/monitor.h"
#include "daemon/device/power_switch.h"
#include "daemon/device/worker_pool.h"
#include "daemon/executor/executor.h"
#include "daemon/gate/gate_service.h"
#include "daemon/history/history_service.h"
#include "daemon/rpc/buffer_service.h"
#include "daemon/rpc/connections.h"
#include "daemon/rpc/rpc_server.h"
#include "daemon/rpc/sockets.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/scheduler/hog_limit.h"
#include "daemon/session/artifact_store.h"
#include "daemon/session/interventions.h"
#include "daemon/session/session.h"
#include "daemon/telemetry/scrape_server.h"
#include "daemon/telemetry/status.h"

namespace npud::daemon {

// Puts the parts together. All but CheckPeerNames() and Shutdown() needs the
// loop's lock.
class Daemon {
 public:
  // Hears once whether the device could be opened.
  using StartHandler = std::function<void(const absl::Status&)>;

  // The caller must hold the device's lock. `options.socket` must be set.
  static absl::StatusOr<std::unique_ptr<Daemon>> Create(EventLoop& loop,
                                                        const Options& options,
                                                        const Device& device,
                                                        StartHandler on_start);
  ~Daemon();

  // Applies what can change while npud runs: the policy, max_tenants, batching,
  // max_hold, the power modes, the two default timeouts, and for new
  // connections the admin group.
  void Reconfigure(const Options& options);

  std::string StatusLine() const;
  // When the core next wants to run. If that stays in the past, it is stuck.
  absl::Time core_wake_time() const { return arbiter_.scheduler().wake_time(); }

  // Refuses new work, and calls back when what is running has finished.
  void Stop(std::function<void()> done);

  absl::Status CheckPeerNames() { return rpc_->CheckPeerNames(); }
  // Call it without the lock, before destroying this object.
  void Shutdown() { rpc_->Shutdown(); }

 private:
  Daemon(EventLoop& loop, const Options& options, const Device& device,
         Sockets sockets, StartHandler on_start);

  void OnOpened(const wire::Opened& report);
  void AddClients(const UserId& viewer, v1::DaemonStatus& status) const;

  EventLoop& loop_;
  Options options_;
  const Device device_;
  // Empty until the device is open.
  wire::Opened opened_;

  // Each part uses only those above it.
  EventLog events_;
  Arbiter arbiter_;
  HistoryService history_;
  WorkerPool pool_;
  Monitor monitor_;
  PowerSwitch power_;
  HogLimit hog_limit_;
  Executor executor_;
  ArtifactStore store_;
  SessionEnvironment environment_;
  Connections connections_;
  BufferService buffers_;
  GateService gate_;
  Reporter reporter_;
  Interventions interventions_;
  std::optional<ScrapeServer> scrapes_;
  std::unique_ptr<RpcServer> rpc_;
  Sockets sockets_;
  EventLoop::Handle stop_;
  // Whose running jobs a stop is waiting for.
  std::string stragglers_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_DAEMON_H_
