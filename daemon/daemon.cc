#include "daemon/daemon.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "daemon/server/status_report.h"

namespace npud {
namespace {

core::Policy PolicyFor(const Options& options, const Device& device) {
  core::Policy policy = options.policy;
  // Concurrent runs on npu1 have been seen to give wrong output.
  policy.max_tenants = options.max_tenants.value_or(
      device.generation == Generation::kNpu1 ? 1 : 0);
  policy.evict_together = device.generation == Generation::kNpu1;
  return policy;
}

const char* StateName(core::Health::State state) {
  using State = core::Health::State;
  switch (state) {
    case State::kOpening:
      return "opening";
    case State::kReady:
      return "ready";
    case State::kSuspect:
      return "checking";
    case State::kSick:
      return "sick";
    case State::kDraining:
      return "draining";
    case State::kDrained:
      return "drained";
  }
  return "";
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Create(EventLoop& loop,
                                                       const Options& options,
                                                       const Device& device,
                                                       StartHandler on_start) {
  NPUD_ASSIGN_OR_RETURN(Sockets sockets,
                        OpenSockets(loop, options.socket,
                                    options.socket_group.value_or(getegid())));
  std::unique_ptr<Daemon> daemon(new Daemon(
      loop, options, device, std::move(sockets), std::move(on_start)));
  Daemon* self = daemon.get();
  NPUD_ASSIGN_OR_RETURN(
      self->rpc_,
      RpcServer::Start(loop, self->connections_, self->monitor_,
                       {[self] { return self->DescribeDevice(); },
                        [self](uid_t uid) { return self->DescribeAll(uid); }}));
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

      arbiter_(loop, PolicyFor(options, device)),
      pool_(loop, device, options.spare_workers,
            [this, on_start = std::move(on_start)](const auto& report) {
              if (report.ok()) OnOpened(*report);
              on_start(report.status());
            }),
      monitor_(loop, arbiter_, pool_, options.recovery_command),
      domains_(loop, arbiter_, pool_),
      store_(options.limits),
      environment_{.loop = loop,
                   .arbiter = arbiter_,
                   .domains = domains_,
                   .store = store_,
                   .limits = options.limits,
                   .simulated = device.simulated,
                   .admin_group = options.admin_group},
      connections_(environment_),
      buffers_(loop, connections_, environment_.users),
      gate_(loop, arbiter_, device.generation),
      sockets_(std::move(sockets)) {}

void Daemon::OnOpened(const wire::Opened& report) {
  opened_ = report;
  const auto limit = static_cast<int>(report.resident_limit());
  if (options_.budget > limit) {
    spdlog::warn("--budget {} is more than the device has; using {}",
                 *options_.budget, limit);
  }
  const int budget = std::min(limit, options_.budget.value_or(limit));
  arbiter_.SetBudget(budget);
  monitor_.Start(static_cast<int>(report.context_limit()));
  environment_.target = {device_.generation, report.columns()};
  spdlog::info("serving {} contexts of {}{} at {} on {}", budget,
               device_.simulated ? "a simulated " : "",
               GenerationName(device_.generation), device_.pci_address,
               Printable(options_.socket));
  if (!report.user_pointers()) {
    spdlog::info("the driver refuses user pointers, so buffers are copied");
  }
  rpc_->Open();
  if (sockets_.gate) {
    sockets_.gate->Accept(std::bind_front(&GateService::Serve, &gate_));
  }
}

void Daemon::Drain(std::function<void()> done) {
  sockets_ = {};
  bool idle = true;
  connections_.ForEach([&](Session& session) {
    session.Drain(
        absl::UnavailableError("npud is stopping; the job did not run"));
    idle &= session.idle();
  });
  if (idle) return done();
  drain_ = loop_.After(absl::Milliseconds(10),
                       [this, done = std::move(done)] { Drain(done); });
}

v1::Device Daemon::DescribeDevice() const {
  v1::Device device;
  device.set_generation(GenerationName(device_.generation));
  device.set_simulated(device_.simulated);
  device.set_name(device_.name);
  device.set_pci_address(device_.pci_address);
  device.set_columns(opened_.columns());
  device.set_state(StateName(monitor_.state()));
  device.set_diagnosis(pool_.diagnosis().ok()
                           ? monitor_.Diagnosis()
                           : std::string(pool_.diagnosis().message()));
  device.set_copies_buffers(opened_.columns() > 0 && !opened_.user_pointers());
  return device;
}

v1::DaemonStatus Daemon::DescribeAll(uid_t viewer) const {
  v1::DaemonStatus status;
  status.set_pid(getpid());
  *status.mutable_device() = DescribeDevice();
  v1::Budget& budget = *status.mutable_budget();
  budget.set_device_limit(opened_.context_limit());
  budget.set_outsiders(monitor_.OutsiderCount());
  budget.set_lost(monitor_.lost_slots());
  ReportLedger(arbiter_, viewer, EventLoop::Now(), status);
  v1::Store& store = *status.mutable_store();
  const ArtifactStore::Usage usage = store_.UsageOf(viewer);
  store.set_artifacts(usage.count);
  store.set_bytes(usage.bytes);
  store.set_limit_bytes(store_.max_user_bytes());
  v1::Counters& counters = *status.mutable_counters();
  counters.set_jobs_completed(environment_.jobs_completed);
  counters.set_jobs_failed(environment_.jobs_failed);
  counters.set_artifacts_received(usage.received);
  status.set_connections(connections_.size());
  return status;
}

}  // namespace npud
