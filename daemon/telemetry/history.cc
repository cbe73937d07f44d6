#include "daemon/telemetry/history.h"

#include <utility>
#include <vector>

#include "daemon/telemetry/names.h"
#include "common/loop/event_loop.h"

namespace npud::daemon {
namespace {

using Type = core::Decision::Type;

Outcome OutcomeOf(core::Denial denial) {
  switch (denial) {
    case core::Denial::kDeadline:
      return Outcome::kDeadline;
    case core::Denial::kStalled:
      return Outcome::kStalled;
    case core::Denial::kSick:
      return Outcome::kSick;
    case core::Denial::kCancelled:
      return Outcome::kCancelled;
    default:
      return Outcome::kRejected;
  }
}

// The keys of the entries that match, so that they can be ended one by one.
template <typename Map, typename Predicate>
auto KeysWhere(const Map& map, Predicate matches) {
  std::vector<typename Map::key_type> keys;
  for (const auto& [key, value] : map) {
    if (matches(value)) keys.push_back(key);
  }
  return keys;
}

}  // namespace

Event& Chronicle::CommandOf(const core::Request& request,
                            std::shared_ptr<const Owner> owner) {
  const auto [it, added] = commands_.try_emplace(request.holder);
  if (added) {
    it->second = {.type = EventType::kCommand,
                  .start = EventLoop::Now(),
                  .origin = log_.NewJob(std::move(owner)),
                  .kind = KindName(request),
                  .outcome = Outcome::kEnded};
  }
  return it->second;
}

void Chronicle::OnRequest(const core::Request& request, Origin origin) {
  if (request.kind != core::Kind::kCached &&
      request.kind != core::Kind::kPinned) {
    origin = CommandOf(request, origin.owner).origin;
  }
  waits_[request.ticket] = {.holder = request.holder,
                            .origin = std::move(origin),
                            .kind = KindName(request),
                            .since = EventLoop::Now(),
                            .optional = request.kind == core::Kind::kTurn};
}

void Chronicle::OnTakenBack(const core::Request& request,
                            std::shared_ptr<const Owner> owner) {
  const auto wait = waits_.find(request.ticket);
  if (wait == waits_.end())
    return OnRequest(request, {.owner = std::move(owner)});
  wait->second.served.reset();
}

void Chronicle::OnRestored(const core::Request& request, core::SlotId slot,
                           std::shared_ptr<const Owner> owner) {
  Event& command = CommandOf(request, std::move(owner));
  if (!core_.ledger().slots.contains(slot)) return;
  Context& context = AddContext(slot, command.origin);
  context.live =
      core_.ledger().slots.at(slot).state == core::Slot::State::kLive;
  command.count += context.live ? 1 : 0;
}

Chronicle::Context& Chronicle::AddContext(core::SlotId id,
                                          const Origin& origin) {
  const core::Slot& slot = core_.ledger().slots.at(id);
  Context& context = contexts_[id];
  context.holder = slot.holder;
  context.event = {.start = EventLoop::Now(),
                   .origin = origin,
                   .kind = KindName(slot),
                   .context = static_cast<uint64_t>(id),
                   .design = DesignOf(slot)};
  return context;
}

void Chronicle::OnDecision(const core::Decision& decision) {
  const auto wait = waits_.find(decision.ticket);
  if (wait == waits_.end() || decision.type == Type::kPrepare ||
      decision.type == Type::kSwapOwn) {
    return;
  }
  if (decision.type == Type::kCreate) {
    wait->second.served = EventLoop::Now();
    AddContext(decision.slot, wait->second.origin).ticket = decision.ticket;
    return;
  }
  const bool optional = wait->second.optional;
  EndWait(decision.ticket);
  const auto it = commands_.find(decision.holder);
  if (it == commands_.end() || optional) return;
  // A reservation that was denied may queue again.
  it->second.outcome =
      decision.type == Type::kDeny ? OutcomeOf(decision.denial) : Outcome::kEnded;
}

void Chronicle::EndWait(core::TicketId ticket) {
  const auto node = waits_.extract(ticket);
  if (node.empty() || node.mapped().reason == nullptr) return;
  const Wait& wait = node.mapped();
  const absl::Time end = wait.served.value_or(EventLoop::Now());
  if (const auto it = commands_.find(wait.holder); it != commands_.end()) {
    it->second.queue += end - wait.since;
  }
  log_.Record({.type = EventType::kWaited,
               .start = wait.since,
               .end = end,
               .origin = wait.origin,
               .kind = wait.kind,
               .reason = wait.reason});
}

void Chronicle::OnCreated(core::SlotId slot, bool returning) {
  const auto it = contexts_.find(slot);
  if (it == contexts_.end() || std::exchange(it->second.live, true)) return;
  Context& context = it->second;
  EndWait(context.ticket);
  Event event = context.event;
  event.type = EventType::kCreated;
  event.swaps = returning ? 1 : 0;
  event.end = context.event.start = EventLoop::Now();
  if (const auto command = commands_.find(context.holder);
      command != commands_.end()) {
    command->second.load += event.end - event.start;
    command->second.count += returning ? 0 : 1;
  }
  log_.Record(std::move(event));
}

void Chronicle::OnRefused(core::SlotId slot) {
  const auto it = contexts_.find(slot);
  if (it == contexts_.end() || it->second.live) return;
  Context& context = it->second;
  if (const auto wait = waits_.find(context.ticket); wait != waits_.end()) {
    wait->second.served.reset();
  }
  // It is tried again many times a second.
  if (std::exchange(context.refused, true)) return;
  Event event = context.event;
  event.type = EventType::kRefused;
  event.end = EventLoop::Now();
  log_.Record(std::move(event));
}

void Chronicle::OnFreed(core::SlotId id, bool swapped) {
  auto node = contexts_.extract(id);
  if (node.empty() || !node.mapped().live) return;
  const core::Slot& slot = core_.ledger().slots.at(id);
  core::Eviction reason = slot.eviction;
  // A program may also destroy what npud wants, or swap to make its own room.
  if (slot.kind == core::Kind::kGated && !swapped)
    reason = core::Eviction::kNone;
  if (swapped && reason == core::Eviction::kNone)
    reason = core::Eviction::kRoom;
  Event& event = node.mapped().event;
  event.type = EventType::kFreed;
  event.end = EventLoop::Now();
  event.reason = Name(reason);
  event.swaps = swapped ? 1 : 0;
  if (swapped) ++commands_.at(slot.holder).swaps;
  log_.Record(std::move(event));
}

void Chronicle::OnHolderGone(core::HolderId holder) {
  const auto its = [=](const auto& entry) { return entry.holder == holder; };
  for (const core::TicketId ticket : KeysWhere(waits_, its)) EndWait(ticket);
  for (const core::SlotId slot : KeysWhere(contexts_, its)) OnFreed(slot);
  if (auto command = commands_.extract(holder)) {
    command.mapped().end = EventLoop::Now();
    log_.Record(std::move(command.mapped()));
  }
}

void Chronicle::OnSettled() {
  const auto& slots = core_.ledger().slots;
  for (auto& [ticket, wait] : waits_) wait.queued = false;
  for (const core::Waiter& waiter : core_.queue()) {
    const auto it = waits_.find(waiter.request.ticket);
    if (it == waits_.end()) continue;
    Wait& wait = it->second;
    wait.queued = true;
    if (wait.reason != nullptr ||
        (waiter.slot &&
         slots.at(*waiter.slot).state != core::Slot::State::kPrepared)) {
      continue;
    }
    wait.reason = WaitName(waiter);
    log_.Record({.type = EventType::kQueued,
                 .start = wait.since,
                 .end = wait.since,
                 .origin = wait.origin,
                 .kind = wait.kind,
                 .reason = wait.reason});
  }
  // The core drops withdrawn requests, and their slots, without a word.
  const auto gone = [](const Wait& wait) { return !wait.queued; };
  for (const core::TicketId ticket : KeysWhere(waits_, gone)) EndWait(ticket);
  std::erase_if(contexts_, [&](const auto& entry) {
    return !entry.second.live && !slots.contains(entry.first);
  });
}

const Origin* Chronicle::OriginOf(core::TicketId ticket) const {
  const auto it = waits_.find(ticket);
  return it == waits_.end() ? nullptr : &it->second.origin;
}

}  // namespace npud::daemon
