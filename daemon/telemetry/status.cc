#include "daemon/telemetry/status.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/os/process.h"
#include "common/version/exchange.h"
#include "daemon/telemetry/log.h"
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

v1::Owner ToProto(const Owner& owner, const Viewer& viewer) {
  v1::Owner result;
  result.set_uid(owner.uid);
  result.set_pid(owner.pid);
  result.set_container(owner.container);
  result.set_label(owner.label);
  if (viewer.Oversees(owner.user())) result.set_share_group(owner.share_group);
  return result;
}

const char* StateName(const Slot& slot, bool leased, pid_t process) {
  const bool gated = slot.kind == Kind::kGated;
  // The core learns of a stop only when it wants something of the program.
  if (gated && !slot.ending() && (slot.stopped || IsStopped(process)))
    return "stopped";
  if (slot.state < Slot::State::kLive) return "loading";
  if (slot.state == Slot::State::kEvicting) return "evicting";
  if (slot.ending()) return "ending";
  if (gated) return "held";
  return leased ? "busy" : "idle";
}

// Adds the budget, the contexts, the queue and the reservations.
void ReportLedger(const Arbiter& arbiter, const Viewer& viewer, absl::Time now,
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

  for (const auto& [id, slot] : ledger.slots) {
    v1::Context& context = *status.add_contexts();
    context.set_id(static_cast<uint64_t>(id));
    context.set_kind(KindName(slot));
    const Holder& holder = *arbiter.FindHolder(slot.holder);
    context.set_state(StateName(slot, ledger.IsLeased(id), holder.process()));
    context.set_swappable(slot.swappable);
    context.set_swaps(holder.swaps());
    if (const auto hold = arbiter.holds().all().find(slot.holder);
        hold != arbiter.holds().all().end()) {
      context.set_job(hold->second.origin.job);
    }
    *context.mutable_owner() = owner_of(slot.holder);
    if (holder.owner().user() == viewer.owner.user()) {
      context.set_design(DesignOf(slot));
      context.set_columns(slot.columns);
    }

    context.set_holder_pid(holder.process());
    context.set_age_ms(Milliseconds(now - slot.since));
  }
  for (const core::Waiter& waiter : core.queue()) {
    v1::Waiter& entry = *status.add_queue();
    entry.set_kind(KindName(waiter.request));
    const Origin& origin = waiter.request.origin;
    entry.set_id(origin.job);
    *entry.mutable_owner() = ToProto(*origin.owner, viewer);
    entry.set_waiting_for(WaitName(waiter.waits_for()));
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
    entry.set_job(request.origin.job);
  }
}

void ReportHolds(const Arbiter& arbiter, const Viewer& viewer, absl::Time now,
                 v1::DaemonStatus& status) {
  for (const auto& [id, hold] : arbiter.holds().all()) {
    if (!hold.holding()) continue;
    const Holder& holder = *arbiter.FindHolder(id);
    v1::Hold& entry = *status.add_holds();
    entry.set_job(hold.origin.job);
    entry.set_kind(KindName(hold));
    *entry.mutable_owner() = ToProto(holder.owner(), viewer);
    entry.set_held_ms(Milliseconds(now - hold.holding_since));
    entry.set_blocks(hold.now.blocks);
    entry.set_blocking_ms(Milliseconds(now - hold.blocking_since));
    entry.set_ending(holder.end_order().has_value());
  }
}

}  // namespace

Reporter::Reporter(Sources sources, EventLog& events)
    : sources_(std::move(sources)), events_(events) {
  events.AddSink(LogEvent);
  events.AddSink([this](const Event& event) { metrics_.Count(event); });
}

void Reporter::RecordChanges() {
  const auto record = [this](Event event) {
    event.start = event.end = sources_.loop.Now();
    events_.Record(std::move(event));
  };
  if (std::exchange(state_, sources_.monitor.state()) !=
      sources_.monitor.state()) {
    record({.type = EventType::kDevice,
            .kind = StateName(state_),
            .detail = Printable(DescribeDevice().diagnosis(), 512)});
  }
  const int outsiders = sources_.monitor.OutsiderCount();
  if (std::exchange(outsiders_, outsiders) != outsiders) {
    record({.type = EventType::kOutsiders,
            .count = static_cast<uint64_t>(outsiders),
            .detail = outsiders > 0 ? sources_.monitor.outsider_names() : ""});
  }
  const char* mode = sources_.monitor.power_mode();
  events_.set_power_mode(mode);
  // The first reading is no change.
  if (const std::string_view before = std::exchange(power_mode_, mode);
      !before.empty() && before != mode) {
    record({.type = EventType::kPower});
  }
}

v1::Device Reporter::DescribeDevice() const {
  v1::Device device;
  device.set_generation(GenerationName(sources_.device.generation));
  device.set_simulated(sources_.device.simulated);
  device.set_name(sources_.device.name);
  device.set_pci_address(sources_.device.pci_address);
  device.set_columns(sources_.opened.columns());
  device.set_state(StateName(sources_.monitor.state()));
  device.set_diagnosis(sources_.pool.diagnosis().ok()
                           ? sources_.monitor.Diagnosis()
                           : std::string(sources_.pool.diagnosis().message()));
  device.set_power_mode(sources_.monitor.power_mode());
  device.set_copies_buffers(sources_.opened.columns() > 0 &&
                            !sources_.opened.user_pointers());
  return device;
}

v1::DaemonStatus Reporter::Status(const Viewer& viewer) const {
  v1::DaemonStatus status;
  status.set_pid(getpid());
  *status.mutable_version() = OwnVersion();
  *status.mutable_device() = DescribeDevice();
  v1::Budget& budget = *status.mutable_budget();
  budget.set_device_limit(sources_.opened.context_limit());
  budget.set_outsiders(sources_.monitor.OutsiderCount());
  budget.set_lost(sources_.monitor.lost_slots());
  ReportLedger(sources_.arbiter, viewer, sources_.loop.Now(), status);
  ReportHolds(sources_.arbiter, viewer, sources_.loop.Now(), status);
  *status.mutable_counters() = metrics_.Counters();
  sources_.add_clients(viewer.owner.user(), status);
  return status;
}

std::string Reporter::StatusLine() const {
  const core::Scheduler& core = sources_.arbiter.scheduler();
  const v1::Device device = DescribeDevice();
  return Printable(absl::StrCat(
      device.state(), ": ", core.ledger().Used(), " of ", core.budget(),
      " contexts in use, ", core.queue().size(), " waiting (",
      device.simulated() ? "simulated " : "", device.generation(), ")",
      device.diagnosis().empty() ? "" : "; ", device.diagnosis()));
}

}  // namespace npud::daemon
