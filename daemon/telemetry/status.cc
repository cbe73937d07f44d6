#include "daemon/telemetry/status.h"

#include <unistd.h>
#include <utility>
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/version/exchange.h"
#include "daemon/telemetry/log.h"
#include <algorithm>
#include <string>
#include "absl/strings/ascii.h"
#include "common/os/file.h"
#include "daemon/telemetry/names.h"

namespace npud::daemon {
namespace {

using State = Health::State;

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


using core::Kind;
using core::Slot;

uint64_t Milliseconds(absl::Duration duration) {
  return std::max<int64_t>(0, absl::ToInt64Milliseconds(duration));
}

v1::Owner ToProto(const Owner& owner, uid_t viewer) {
  v1::Owner result;
  result.set_uid(owner.uid);
  result.set_pid(owner.pid);
  result.set_label(owner.label);
  if (viewer == owner.uid || viewer == 0)
    result.set_share_group(owner.share_group);
  return result;
}

// The core learns of a stop only when it wants something of the program.
bool IsStopped(pid_t pid) {
  const std::string stat =
      ReadFile(absl::StrCat("/proc/", pid, "/stat"), 4096).value_or("");
  const size_t name_end = stat.rfind(") ");
  return name_end != std::string::npos &&
         absl::ascii_toupper(stat[name_end + 2]) == 'T';
}

const char* StateName(const Slot& slot, bool leased, pid_t process) {
  if (slot.state < Slot::State::kLive) return "loading";
  if (slot.state == Slot::State::kEvicting) return "evicting";
  if (slot.ending()) return "ending";
  if (slot.kind == Kind::kGated)
    return slot.stopped || IsStopped(process) ? "stopped" : "held";
  return leased ? "busy" : "idle";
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


void ReportLedger(const Arbiter& arbiter, uid_t viewer, absl::Time now,
                  v1::DaemonStatus& status) {
  const core::Scheduler& core = arbiter.scheduler();
  const core::Ledger& ledger = core.ledger();
  const auto owner_of = [&](core::HolderId holder) {
    return ToProto(arbiter.FindHolder(holder)->owner(), viewer);
  };
  v1::Budget& budget = *status.mutable_budget();
  budget.set_limit(core.budget());
  budget.set_used(ledger.Used());
  budget.set_available(core.budget() - core.withheld());
  budget.set_max_tenants(core.policy().max_tenants);
  status.mutable_counters()->set_contexts_created(
      core.totals().contexts_created);
  status.mutable_counters()->set_contexts_evicted(
      core.totals().contexts_evicted);
  status.mutable_counters()->set_contexts_swapped(arbiter.swaps());

  for (const auto& [id, slot] : ledger.slots) {
    v1::Context& context = *status.add_contexts();
    context.set_id(static_cast<uint64_t>(id));
    context.set_kind(KindName(slot));
    const Holder& holder = *arbiter.FindHolder(slot.holder);
    context.set_state(StateName(slot, ledger.IsLeased(id), holder.process()));
    context.set_swappable(slot.swappable);
    context.set_swaps(holder.swaps());
    *context.mutable_owner() = owner_of(slot.holder);
    if (context.owner().uid() == viewer) {
      context.set_design(DesignOf(slot));
      context.set_columns(slot.columns);
    }

    context.set_holder_pid(holder.process());
    context.set_age_ms(Milliseconds(now - slot.since));
  }
  for (const core::Waiter& waiter : core.queue()) {
    v1::Waiter& entry = *status.add_queue();
    entry.set_kind(KindName(waiter.request));
    const Origin origin = arbiter.OriginOf(waiter.request);
    entry.set_id(origin.job);
    *entry.mutable_owner() = ToProto(*origin.owner, viewer);
    entry.set_waiting_for(WaitName(waiter));
    entry.set_waited_ms(Milliseconds(now - waiter.since));
    if (waiter.request.deadline != absl::InfiniteFuture()) {
      entry.set_timeout_ms(Milliseconds(waiter.request.deadline - now));
    }
  }
  for (const auto& [ticket, request] : ledger.reservations) {
    v1::Reservation& entry = *status.add_reservations();
    *entry.mutable_owner() = owner_of(request.holder);
    entry.set_contexts(request.contexts);
    entry.set_exclusive(request.exclusive);
  }
}

}  // namespace npud::daemon
