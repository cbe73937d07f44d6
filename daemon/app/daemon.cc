#include "daemon/app/daemon.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/stopping_file.h"
#include "daemon/app/power_unit.h"
#include "daemon/app/refusal.h"
#include "daemon/device/worker_process.h"
#include "daemon/telemetry/history.h"

namespace npud::daemon {
namespace {

core::Policy PolicyFor(const Options& options, const Device& device) {
  core::Policy policy = options.policy;
  // Concurrent runs on npu1 have been seen to give wrong output.
  policy.max_tenants = options.max_tenants.value_or(
      device.generation == Generation::kNpu1 ? 1 : 0);
  policy.partitions = device.generation == Generation::kNpu1;
  return policy;
}

bool BatchingFor(const Options& options, const Device& device) {
  // Runlists of several runs have been seen to fail on npu1.
  return options.batching.value_or(device.generation != Generation::kNpu1);
}

std::string Name(const std::vector<const Owner*>& owners) {
  const Owner& first = *owners.front();
  return absl::StrCat(
      Quoted(first.label), " (uid ", first.uid, ", pid ", first.pid, ")",
      owners.size() == 1 ? ""
                         : absl::StrCat(" and ", owners.size() - 1, " more"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Create(EventLoop& loop,
                                                       const Options& options,
                                                       const Device& device,
                                                       StartHandler on_start) {
  UniqueFd metrics;
  if (!options.metrics_listen.empty()) {
    NPUD_ASSIGN_OR_RETURN(metrics, ListenForScrapes(options.metrics_listen));
  }
  NPUD_ASSIGN_OR_RETURN(Sockets sockets,
                        OpenSockets(loop, options.socket,
                                    options.socket_group.value_or(getegid())));
  std::unique_ptr<Daemon> daemon(new Daemon(
      loop, options, device, std::move(sockets), std::move(on_start)));
  Daemon* self = daemon.get();
  NPUD_ASSIGN_OR_RETURN(
      self->rpc_, RpcServer::Start(loop, {self->connections_, self->monitor_,
                                          self->reporter_, self->history_,
                                          self->interventions_}));
  if (metrics.valid()) {
    self->scrapes_.emplace(loop, std::move(metrics),
                           [self] { return self->reporter_.RenderMetrics(); });
  }
  self->sockets_.rpc->Accept(
      std::bind_front(&RpcServer::Serve, self->rpc_.get()));
  self->sockets_.buffers->Accept(
      std::bind_front(&BufferService::Serve, &self->buffers_));
  return daemon;
}

Daemon::Daemon(EventLoop& loop, const Options& options, const Device& device,
               Sockets sockets, StartHandler on_start)
    : loop_(loop),
      options_(options),
      device_(device),
      arbiter_(loop, PolicyFor(options, device),
               std::make_shared<History>(loop, arbiter_, events_)),
      history_(loop, events_, arbiter_,
               {options.history, options.history_limits, device.simulated}),
      pool_(
          loop, [this] { return StartWorkerProcess(loop_, device_); },
          options.spare_workers,
          [this, on_start = std::move(on_start)](const auto& report) {
            report.ok() ? OnOpened(*report)
                        : rpc_->Refuse(CannotStartError(report.status()));
            on_start(report.status());
          }),
      monitor_(loop, arbiter_, pool_, device, options.recovery_command),
      power_(loop, PowerOptionsFor(options),
             std::bind_front(&Monitor::Recount, &monitor_)),
      hog_limit_(loop, arbiter_, options.max_hold),
      executor_({loop, arbiter_, pool_, events_}),
      store_(options.limits),
      environment_{.machine = executor_.environment(),
                   .executor = executor_,
                   .store = store_,
                   .limits = options.limits,
                   .simulated = device.simulated,
                   .batching = BatchingFor(options, device),
                   .admin_group = options.admin_group},
      connections_(environment_),
      buffers_(loop, connections_, environment_.users),
      gate_(loop, arbiter_, events_, power_, device.generation,
            {.socket = options.socket,
             .user_connections = options.limits.ConnectionsOfAUser()}),
      reporter_({loop, device_, opened_, arbiter_, pool_, monitor_,
                 std::bind_front(&Daemon::AddClients, this),
                 std::bind_front(&HistoryService::dropped, &history_)},
                events_),
      interventions_(executor_.environment(),
                     std::bind_front(&Connections::ForEach, &connections_)),
      sockets_(std::move(sockets)) {
  monitor_.OnChange([this] { reporter_.RecordChanges(); });
}

// The parts record events as they end, when those who listen are gone.
Daemon::~Daemon() { events_.RemoveSinks(); }

void Daemon::Reconfigure(const Options& options) {
  arbiter_.SetPolicy(PolicyFor(options, device_));
  hog_limit_.set_limit(options.max_hold);
  options_.power_modes = options.power_modes;
  power_.set_options(PowerOptionsFor(options_));
  environment_.admin_group = options.admin_group;
  environment_.batching = BatchingFor(options, device_);
  environment_.limits.queue_timeout = options.limits.queue_timeout;
  environment_.limits.run_timeout = options.limits.run_timeout;
}

void Daemon::OnOpened(const wire::Opened& report) {
  opened_ = report;
  const auto limit = static_cast<int>(report.resident_limit());
  if (options_.budget > limit) {
    spdlog::warn("--budget {} is more than the device has; using {}",
                 *options_.budget, limit);
  }
  const int budget = std::min(limit, options_.budget.value_or(limit));
  arbiter_.SetBudget(budget);
  monitor_.Start(report);
  environment_.target = {device_.generation, report.columns(),
                         report.runs_full_elfs()};
  spdlog::info("serving {} of {}{} at {} on {}", Counted(budget, "context"),
               device_.simulated ? "a simulated " : "",
               GenerationName(device_.generation), device_.pci_address,
               Printable(options_.socket));
  if (!report.user_pointers()) {
    spdlog::info("the driver refuses user pointers, so buffers are copied");
  }
  gate_.set_device_limit(static_cast<int>(report.context_limit()));
  rpc_->Open();
  if (sockets_.gate) {
    sockets_.gate->Accept(std::bind_front(&GateService::Serve, &gate_));
  }
}

void Daemon::AddClients(const UserId& viewer, v1::DaemonStatus& status) const {
  const ArtifactStore::Usage usage = store_.UsageOf(viewer);
  v1::Store& store = *status.mutable_store();
  store.set_artifacts(usage.count);
  store.set_bytes(usage.bytes);
  store.set_limit_bytes(store_.max_user_bytes());
  status.mutable_counters()->set_artifacts_received(usage.received);
  status.set_connections(connections_.size());
  status.set_history_file(Printable(options_.history));
  status.set_history_fault(history_.fault());
}

std::string Daemon::StatusLine() const {
  return absl::StrCat(
      reporter_.StatusLine(),
      stragglers_.empty() ? "" : "; still running: ", stragglers_);
}

void Daemon::Stop(std::function<void()> done) {
  sockets_ = {};
  std::vector<const Owner*> busy;
  connections_.ForEach([&](Session& session) {
    session.Refuse(
        absl::UnavailableError("npud is stopping; the job did not run"));
    if (!session.idle()) busy.push_back(&session.owner());
  });
  if (busy.empty()) return done();
  const std::string names = Name(busy);
  if (std::exchange(stragglers_, names) != names) {
    spdlog::info("still running: {}", names);
  }
  TouchStoppingFile(options_.socket);
  stop_ = loop_.After(absl::Milliseconds(10),
                      [this, done = std::move(done)] { Stop(done); });
}

}  // namespace npud::daemon
