#include "daemon/telemetry/history.h"

#include <algorithm>
#include <utility>

#include "common/base/waits.h"
#include "daemon/telemetry/names.h"

namespace npud::daemon {
namespace {

Event WaitEvent(EventType type, const core::Waiter& waiter, absl::Time end) {
  return {.type = type,
          .start = waiter.since,
          .end = end,
          .origin = waiter.request.origin,
          .kind = KindName(waiter.request),
          .reason = WaitName(*waiter.reported)};
}

}  // namespace

void History::OnAsked(const core::Request& request, bool live) {
  if (request.is_lease()) return;
  const Event first = {.type = EventType::kCommand,
                       .start = loop_.Now(),
                       .origin = request.origin,
                       .kind = KindName(request),
                       .outcome = Outcome::kEnded};
  commands_.try_emplace(request.holder, first).first->second.count +=
      live ? 1 : 0;
}

void History::OnQueued(const core::Waiter& waiter) {
  log_.Record(WaitEvent(EventType::kQueued, waiter, waiter.since));
}

void History::OnWaited(const core::Waiter& waiter, absl::Time until) {
  until = std::min(until, loop_.Now());
  if (Event* command = CommandOf(waiter.request.holder))
    command->queue += until - waiter.since;
  log_.Record(WaitEvent(EventType::kWaited, waiter, until));
}

void History::OnAnswered(const core::Request& request,
                         std::optional<core::Denial> denial) {
  // A program goes on without a turn, and a denied reservation may queue again.
  Event* command = CommandOf(request.holder);
  if (command != nullptr && request.kind != core::Kind::kTurn)
    command->outcome = denial ? OutcomeOf(*denial) : Outcome::kEnded;
}

void History::OnCreated(core::SlotId id, const core::Slot& slot) {
  Event event = ContextEvent(EventType::kCreated, id, slot, slot.turn_began);
  event.swaps = slot.returning ? 1 : 0;
  if (Event* command = CommandOf(slot.holder)) {
    command->load += event.end - event.start;
    command->count += slot.returning ? 0 : 1;
  }
  log_.Record(std::move(event));
}

void History::OnRefused(core::SlotId id, const core::Slot& slot) {
  log_.Record(ContextEvent(EventType::kRefused, id, slot, slot.turn_began));
}

void History::OnFreed(core::SlotId id, const core::Slot& slot,
                      core::Eviction reason, bool swapped) {
  Event event = ContextEvent(EventType::kFreed, id, slot, slot.since);
  event.reason = Name(reason);
  event.swaps = swapped ? 1 : 0;
  if (Event* command = CommandOf(slot.holder)) command->swaps += event.swaps;
  log_.Record(std::move(event));
}

void History::OnHolderGone(core::HolderId holder) {
  if (auto command = commands_.extract(holder)) {
    command.mapped().end = loop_.Now();
    log_.Record(std::move(command.mapped()));
  }
}

Event* History::CommandOf(core::HolderId holder) {
  const auto it = commands_.find(holder);
  return it == commands_.end() ? nullptr : &it->second;
}

Event History::ContextEvent(EventType type, core::SlotId id,
                            const core::Slot& slot, absl::Time start) const {
  return {.type = type,
          .start = start,
          .end = loop_.Now(),
          .origin = slot.origin,
          .kind = KindName(slot),
          .context = static_cast<uint64_t>(id),
          .design = DesignOf(slot)};
}

}  // namespace npud::daemon
