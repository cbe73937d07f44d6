#include "daemon/telemetry/history.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/text.h"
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
  const auto [it, is_new] = commands_.try_emplace(request.holder);
  Command& command = it->second;
  if (is_new) {
    command.event = {.type = EventType::kCommand,
                     .start = loop_.Now(),
                     .origin = request.origin,
                     .kind = KindName(request),
                     .outcome = Outcome::kEnded};
    command.facts = {.part_of = CoveringJob(request),
                     .continued = live || request.returning};
    PlanCheckpoint(request.holder);
  }
  command.event.count += live && request.kind == core::Kind::kGated ? 1 : 0;
}

uint64_t History::CoveringJob(const core::Request& request) const {
  for (const auto& [ticket, held] :
       arbiter_.scheduler().ledger().reservations) {
    if (held.tenant == request.tenant &&
        held.origin.owner->label == request.origin.owner->label) {
      return held.origin.job;
    }
  }
  return 0;
}

Event History::EntryOf(core::HolderId id) const {
  Event event = commands_.at(id).event;
  CommandFacts facts = commands_.at(id).facts;
  event.end = loop_.Now();
  const Holder& holder = *arbiter_.FindHolder(id);
  const Hold hold = arbiter_.holds().Of(id, event.end);
  const Hold& covered = commands_.at(id).covered;
  facts.held = hold.held - covered.held;
  facts.slot_time = hold.slot_time - covered.slot_time;
  facts.kept_waiting = hold.kept_waiting;
  facts.peak_contexts = hold.peak_contexts;
  facts.outsiders = hold.outsiders;
  facts.blocker = hold.main_blocker().origin;
  facts.submissions = holder.usage().submissions;
  facts.hung_runs = holder.usage().hung_runs;
  event.npu = holder.usage().device_time;
  event.power_mode = holder.power_mode();

  for (const core::Waiter& waiter : arbiter_.scheduler().queue()) {
    if (waiter.request.holder == id && waiter.reported)
      event.queue += event.end - waiter.since;
  }

  std::vector<std::string> details;
  if (facts.hung_runs > 0) {
    event.outcome = Outcome::kTimeout;
    details.push_back("the driver's watchdog ended " +
                      Counted(facts.hung_runs, "run"));
  }
  if (const std::optional<EndOrder>& order = holder.end_order()) {
    event.outcome = order->killed ? Outcome::kKilled : Outcome::kMaxHold;
    details.push_back(order->text);
  }
  if (facts.outsiders > 0) details.push_back(NotAlone(hold.outsiders));
  event.detail = absl::StrJoin(details, "; ");
  event.command = std::make_shared<const CommandFacts>(std::move(facts));
  return event;
}

void History::Uncover(uint64_t job) {
  for (const auto& [id, slot] : arbiter_.scheduler().ledger().slots) {
    const auto it = commands_.find(slot.holder);
    if (slot.ending() || it == commands_.end() ||
        it->second.facts.part_of != job)
      continue;
    it->second.facts.part_of = 0;
    it->second.facts.continued = true;
    it->second.covered = arbiter_.holds().Of(slot.holder, loop_.Now());
  }
}

// If npud dies, a tenth of a command's time is lost at most.
void History::PlanCheckpoint(core::HolderId holder) {
  Command& command = commands_.at(holder);
  const absl::Duration age = loop_.Now() - command.event.start;
  command.checkpoint = loop_.After(
      std::clamp(age / 10, absl::Milliseconds(500), absl::Seconds(30)),
      [this, holder] {
        log_.Checkpoint(EntryOf(holder));
        PlanCheckpoint(holder);
      });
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
  if (command == nullptr || request.kind == core::Kind::kTurn) return;
  // A check of the machine that finds it busy just does without.
  if (request.probe && denial == core::Denial::kDeadline)
    denial = core::Denial::kCancelled;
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
  if (!commands_.contains(holder)) return;
  log_.Record(EntryOf(holder));
  Uncover(commands_.extract(holder).mapped().event.origin.job);
}

Event* History::CommandOf(core::HolderId holder) {
  const auto it = commands_.find(holder);
  return it == commands_.end() ? nullptr : &it->second.event;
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
