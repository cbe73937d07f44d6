#include "daemon/scheduler/holds.h"

#include <algorithm>
#include <utility>

namespace npud::daemon {
namespace {

using core::Kind;

void Accrue(Hold& hold, absl::Duration time) {
  if (hold.holding()) hold.held += time;
  hold.slot_time += hold.now.slots * time;
  hold.kept_waiting += hold.now.blamed * time;
  if (hold.now.blocked) hold.latest_blocker.time += time;
}

// Sets each hold's `field` to the time from which `is_so` has been true of some
// hold of its tenant. `since` carries those times from call to call.
void Track(std::map<core::HolderId, Hold>& holds, absl::Time Hold::* field,
           bool (*is_so)(const Hold&), absl::Time now,
           std::map<core::TenantId, absl::Time>& since) {
  auto before = std::exchange(since, {});
  for (auto& [id, hold] : holds) {
    hold.*field = absl::InfiniteFuture();
    if (!is_so(hold)) continue;
    hold.*field = since[hold.tenant] =
        before.try_emplace(hold.tenant, now).first->second;
  }
}

// Keeps only those for which `test` holds, unless that is none.
template <typename Test>
void Prefer(std::vector<Hold*>& holds, Test test) {
  if (std::ranges::any_of(holds, test))
    std::erase_if(holds, [&](const Hold* hold) { return !test(hold); });
}

}  // namespace

void Holds::Update(absl::Time now, Outsiders outsiders) {
  for (auto& [id, hold] : holds_) {
    Accrue(hold, now - updated_);
    hold.now = {};
  }
  updated_ = now;
  CountHoldings();
  // Jobs alone, which come by the ten thousand a second, pay for no more.
  if (!std::exchange(had_any_, !holds_.empty()) && holds_.empty()) return;
  Track(
      holds_, &Hold::holding_since, [](const Hold& h) { return h.holding(); },
      now, holding_since_);
  holding_.clear();
  for (auto& [id, hold] : holds_) {
    if (hold.holding()) holding_.push_back(&hold);
    hold.peak_contexts = std::max(hold.peak_contexts, hold.now.contexts);
    if (hold.exclusive && outsiders.counted_at >= hold.holding_since)
      hold.outsiders = std::max(hold.outsiders, outsiders.count);
  }
  for (const core::Waiter& waiter : core_.queue()) Blame(waiter);
  Track(
      holds_, &Hold::blocking_since,
      [](const Hold& h) { return h.now.blocks > 0; }, now, blocking_since_);
  for (const auto& callback : callbacks_) callback();
}

Hold Holds::Of(core::HolderId holder, absl::Time now) const {
  const auto it = holds_.find(holder);
  if (it == holds_.end()) return {};
  Hold hold = it->second;
  Accrue(hold, now - updated_);
  return hold;
}

Hold& Holds::Open(core::HolderId holder, const core::Origin& origin,
                  core::TenantId tenant, Kind kind) {
  const auto [it, is_new] = holds_.try_emplace(holder);
  if (is_new) it->second = {.origin = origin, .tenant = tenant, .kind = kind};
  return it->second;
}

void Holds::CountHoldings() {
  for (const auto& [id, slot] : core_.ledger().slots) {
    if (slot.kind == Kind::kCached || slot.state < core::Slot::State::kCreating)
      continue;
    Hold::Present& now =
        Open(slot.holder, slot.origin, slot.tenant, slot.kind).now;
    ++now.contexts;
    ++now.slots;
    now.firm |= slot.firm() || slot.ending();
    now.ending |= slot.ending();
  }
  for (const auto& [ticket, request] : core_.ledger().reservations) {
    Hold& hold =
        Open(request.holder, request.origin, request.tenant, request.kind);
    hold.exclusive = request.exclusive;
    hold.now.slots = request.exclusive ? core_.budget() : request.contexts;
    hold.now.firm = true;
  }
  for (const core::Waiter& waiter : core_.queue()) {
    const core::Request& request = waiter.request;
    if (!request.is_lease())
      Open(request.holder, request.origin, request.tenant, request.kind);
  }
}

std::vector<Hold*> Holds::InTheWayOf(const core::Waiter& waiter,
                                     bool& for_good) const {
  const core::Request& request = waiter.request;
  const Wait wait = waiter.waits_for();
  const bool wants_room = wait == Wait::kSlot || wait == Wait::kHeadroom;
  std::vector<Hold*> holds;
  if (!wants_room && wait != Wait::kTenancy && wait != Wait::kExclusive)
    return holds;
  for (Hold* hold : holding_) {
    // A pin takes a slot, but gives way to whoever needs the whole device.
    if (hold->tenant != request.tenant &&
        (wants_room || hold->kind != Kind::kPinned)) {
      holds.push_back(hold);
    }
  }
  for_good = wait != Wait::kSlot ||
             core_.ledger().Committed() >= core_.budget() - core_.withheld();
  if (!for_good) return holds;
  Prefer(holds, [](const Hold* hold) { return hold->now.firm; });
  if (wait == Wait::kHeadroom && request.kind == Kind::kPinned)
    Prefer(holds, [](const Hold* hold) { return hold->kind == Kind::kPinned; });
  return holds;
}

void Holds::Blame(const core::Waiter& waiter) {
  const core::Request& request = waiter.request;
  if (request.probe) return;
  bool for_good = false;
  const std::vector<Hold*> holds = InTheWayOf(waiter, for_good);
  if (holds.empty()) return;
  for (Hold* hold : holds) hold->now.blocks += for_good ? 1 : 0;
  Hold& first = **std::ranges::min_element(holds, {}, &Hold::holding_since);
  ++first.now.blamed;
  if (request.is_lease()) return;
  Hold& own = holds_.at(request.holder);
  own.now.blocked = true;
  if (own.latest_blocker.origin.job == first.origin.job) return;
  own.earlier_blocker = own.main_blocker();
  own.latest_blocker = {.origin = first.origin};
}

}  // namespace npud::daemon
