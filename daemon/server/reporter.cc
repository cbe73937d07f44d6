#include "daemon/server/reporter.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/version/exchange.h"
#include "daemon/events/log_line.h"
#include "daemon/server/status_report.h"

namespace npud {
namespace {

using State = core::Health::State;

const char* StateName(State state) {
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

Reporter::Reporter(const Device& device, const wire::Opened& opened,
                   const WorkerPool& pool, const Monitor& monitor,
                   const SessionEnvironment& environment,
                   const Connections& connections)
    : device_(device),
      opened_(opened),
      pool_(pool),
      monitor_(monitor),
      environment_(environment),
      connections_(connections) {
  Arbiter& arbiter = environment.arbiter;
  arbiter.events().AddSink(LogEvent);
  arbiter.events().AddSink([this](const Event& e) { metrics_.Count(e); });
  // The monitor tells the core of each change but the end of a drain.
  arbiter.OnSettled([this] { RecordChanges(); });
}

void Reporter::RecordChanges() {
  const auto record = [this](Event event) {
    event.start = event.end = EventLoop::Now();
    environment_.arbiter.events().Record(std::move(event));
  };
  if (std::exchange(state_, monitor_.state()) != monitor_.state()) {
    record({.type = EventType::kDevice,
            .kind = StateName(state_),
            .detail = Printable(DescribeDevice().diagnosis(), 512)});
  }
  const int outsiders = monitor_.OutsiderCount();
  if (std::exchange(outsiders_, outsiders) != outsiders) {
    record({.type = EventType::kOutsiders,
            .count = static_cast<uint64_t>(outsiders)});
  }
}

v1::Device Reporter::DescribeDevice() const {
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

v1::DaemonStatus Reporter::Status(uid_t viewer) const {
  v1::DaemonStatus status;
  status.set_pid(getpid());
  *status.mutable_version() = OwnVersion();
  *status.mutable_device() = DescribeDevice();
  v1::Budget& budget = *status.mutable_budget();
  budget.set_device_limit(opened_.context_limit());
  budget.set_outsiders(monitor_.OutsiderCount());
  budget.set_lost(monitor_.lost_slots());
  ReportLedger(environment_.arbiter, viewer, EventLoop::Now(), status);
  v1::Store& store = *status.mutable_store();
  const ArtifactStore::Usage usage = environment_.store.UsageOf(viewer);
  store.set_artifacts(usage.count);
  store.set_bytes(usage.bytes);
  store.set_limit_bytes(environment_.store.max_user_bytes());
  v1::Counters& counters = *status.mutable_counters();
  counters.set_jobs_completed(environment_.jobs_completed);
  counters.set_jobs_failed(environment_.jobs_failed);
  counters.set_artifacts_received(usage.received);
  status.set_connections(connections_.size());
  return status;
}

std::string Reporter::StatusLine() const {
  const core::Scheduler& core = environment_.arbiter.scheduler();
  const v1::Device device = DescribeDevice();
  return Printable(absl::StrCat(
      device.state(), ": ", core.ledger().Used(), " of ", core.budget(),
      " contexts in use, ", core.queue().size(), " waiting (",
      device.simulated() ? "simulated " : "", device.generation(), ")",
      device.diagnosis().empty() ? "" : "; ", device.diagnosis()));
}

}  // namespace npud
