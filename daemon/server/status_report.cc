#include "daemon/server/status_report.h"

#include <algorithm>

namespace npud {
namespace {

using core::Kind;
using core::Slot;
using core::Wait;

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

const char* KindName(const Slot& slot) {
  if (slot.kind == Kind::kGated) return "gated";
  return slot.kind == Kind::kPinned ? "pinned" : "cached";
}

const char* KindName(const core::Request& request) {
  if (request.kind == Kind::kGated) return "gated";
  if (request.kind != Kind::kReservation) return "job";
  return request.exclusive ? "exclusive" : "reservation";
}

const char* StateName(const Slot& slot, bool leased) {
  if (slot.state < Slot::State::kLive) return "loading";
  if (slot.state == Slot::State::kEvicting) return "evicting";
  if (slot.kind == Kind::kGated) return "held";
  return leased ? "busy" : "idle";
}

const char* WaitName(Wait wait) {
  switch (wait) {
    case Wait::kDevice:
      return "device";
    case Wait::kSlot:
      return "slot";
    case Wait::kHeadroom:
      return "headroom";
    case Wait::kTenancy:
      return "tenancy";
    case Wait::kExclusive:
      return "exclusive";
    case Wait::kTurn:
      return "turn";
  }
  return "";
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

  for (const auto& [id, slot] : ledger.slots) {
    v1::Context& context = *status.add_contexts();
    context.set_id(static_cast<uint64_t>(id));
    context.set_kind(KindName(slot));
    context.set_state(StateName(slot, ledger.IsLeased(id)));
    *context.mutable_owner() = owner_of(slot.holder);
    if (context.owner().uid() == viewer) {
      context.set_design(slot.key.substr(0, slot.key.find('/')));
      context.set_columns(slot.columns);
    }

    context.set_holder_pid(arbiter.FindHolder(slot.holder)->process());
    context.set_age_ms(Milliseconds(now - slot.since));
  }
  for (const core::Waiter& waiter : core.queue()) {
    v1::Waiter& entry = *status.add_queue();
    entry.set_kind(KindName(waiter.request));
    *entry.mutable_owner() = owner_of(waiter.request.holder);
    entry.set_waiting_for(waiter.refused() ? "driver" : WaitName(waiter.wait));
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
