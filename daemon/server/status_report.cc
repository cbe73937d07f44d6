#include "daemon/server/status_report.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "daemon/arbiter/names.h"

namespace npud {
namespace {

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

}  // namespace npud
