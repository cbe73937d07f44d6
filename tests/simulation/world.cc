#include "tests/simulation/world.h"

#include <algorithm>

#include "tests/simulation/trace.h"

namespace npud::simulation {
namespace {

// All the work of any seed would fit into this several times over.
constexpr absl::Time kEndOfTime = absl::FromUnixSeconds(4 * 3600);
constexpr int kMostDecisionsInARow = 1000;

}  // namespace

Actor& World::Add(std::unique_ptr<Actor> owned, absl::Duration delay) {
  Actor& actor = *actors_.emplace_back(std::move(owned));
  actor.id = core::HolderId{actors_.size()};
  After(&actor, delay, [&actor] {
    actor.started = true;
    actor.Start();
  });
  return actor;
}

void World::Done(Actor& actor) {
  if (std::exchange(actor.done, true)) return;
  Note(&actor, "is done");
  if (actor.on_done) actor.on_done();
  if (actor.lingers) return;
  for (const auto& other : actors_) {
    if (!other->done && !other->lingers) return;
  }
  for (const auto& other : actors_) {
    if (std::exchange(other->done, true)) continue;
    ++other->epoch;
    other->Kill();
  }
}

void World::After(Actor* actor, absl::Duration delay,
                  std::function<void()> action) {
  timers_.emplace(now_ + delay,
                  Timer{actor, actor ? actor->epoch : 0, std::move(action)});
}

void World::StartDaemon() {
  Note(nullptr, scheduler_ ? "npud restarts" : "npud starts", " with budget ",
       budget, ", max_tenants ", policy.max_tenants,
       policy.partitions ? ", on npu1" : ", on npu2");
  scheduler_ = std::make_unique<core::Scheduler>(policy);
  scheduler_->SetBudget(budget);
  promises_.OnRestart();
  // The last to be restored in mid-creation has the turn, so it must be the one
  // whose turn had not expired.
  std::vector<Actor*> order;
  for (const auto& actor : actors_) {
    if (actor->started) order.push_back(actor.get());
  }
  std::ranges::stable_partition(order, [this](const Actor* actor) {
    return !device.Any([=](const Context& c) {
      return c.holder == actor->id && c.creating && !c.late;
    });
  });
  for (Context& context : device.contexts) {
    if (context.ending == core::SlotId{}) continue;
    Actor& actor = *actors_.at(Number(context.holder) - 1);
    const core::Request request = {.tenant = context.tenant,
                                   .kind = core::Kind::kGated,
                                   .columns = context.columns};
    Ending(actor, Restore(actor, request, false), &context);
  }
  for (Actor* actor : order) actor->OnRestart();
}

std::string World::Run(const std::function<bool()>& supervise) {
  while (failure_.empty()) {
    absl::Time next = scheduler_->wake_time();
    if (!timers_.empty()) next = std::min(next, timers_.begin()->first);
    if (next > kEndOfTime) break;
    now_ = next;
    bool acted = scheduler_->wake_time() == now_;
    while (!timers_.empty() && timers_.begin()->first == now_) {
      const auto node = timers_.extract(timers_.begin());
      const Timer& timer = node.mapped();
      if (timer.actor != nullptr && timer.actor->epoch != timer.epoch) continue;
      timer.action();
      acted = true;
    }
    if (acted) Settle(supervise);
  }
  for (const auto& actor : actors_) Require(actor->done, "a wait never ends");
  Require(device.contexts.empty() && scheduler_->ledger().Used() == 0 &&
              scheduler_->queue().empty(),
          "something is still held at the end");
  return failure_;
}

void World::Settle(const std::function<bool()>& supervise) {
  int decisions = 0;
  do {
    while (const auto decision = scheduler_->Next(now_)) {
      Actor& actor = *actors_.at(Number(decision->holder) - 1);
      if (trace_ != nullptr) Note(&actor, "<- ", Describe(*decision));
      promises_.OnDecision(*decision);
      Require(++decisions < kMostDecisionsInARow, "the core never settles");
      if (!failure_.empty()) return;
      actor.OnDecision(*decision);
    }
  } while (supervise());
  promises_.OnSettled();
}

void World::Fail(std::string_view broken_promise) {
  if (!failure_.empty()) return;
  failure_ = broken_promise;
  Note(nullptr, "BROKEN: ", failure_, "\n", Describe(*scheduler_));
}

void World::Write(const Actor* actor, std::string_view text) {
  // What follows a broken promise means nothing.
  if (!failure_.empty() && !text.starts_with("BROKEN")) return;
  absl::StrAppend(trace_, absl::Dec(absl::ToUnixMillis(now_), absl::kSpacePad7),
                  " ms  ",
                  actor ? absl::StrCat("h", Number(actor->id), " ") : "",
                  std::string(text), "\n");
}

core::TicketId World::Submit(Actor& actor, core::Request request) {
  const core::TicketId ticket{++last_ticket_};
  request.ticket = ticket;
  request.holder = actor.id;
  request.origin.owner = actor.owner;
  if (trace_ != nullptr) Note(&actor, "asks ", Describe(request));
  promises_.OnSubmit(request);
  scheduler_->Submit(std::move(request), now_);
  return ticket;
}

core::SlotId World::Restore(Actor& actor, core::Request request,
                            bool creating) {
  request.ticket = core::TicketId{++last_ticket_};
  request.holder = actor.id;
  const core::SlotId slot = scheduler_->Restore(request, creating, now_);
  Note(&actor, "restores ", Describe(request), " as s", Number(slot),
       creating ? " in mid-creation" : "");
  promises_.OnRestore(request, slot);
  return slot;
}

void World::Release(Actor& actor, core::TicketId ticket) {
  Note(&actor, "releases #", Number(ticket));
  promises_.OnRelease(ticket);
  scheduler_->Release(ticket, now_);
}

void World::Prepared(Actor& actor, core::SlotId slot) {
  Note(&actor, "has prepared s", Number(slot));
  scheduler_->Prepared(slot);
}

void World::Freed(Actor& actor, core::SlotId slot) {
  Note(&actor, "frees s", Number(slot));
  promises_.OnFreed(slot);
  scheduler_->Freed(slot);
}

void World::Discard(Actor& actor, core::SlotId slot) {
  Note(&actor, "discards s", Number(slot));
  scheduler_->Discard(slot);
}

void World::MakeFirm(Actor& actor, core::SlotId slot) {
  Note(&actor, "makes s", Number(slot), " firm");
  scheduler_->MakeFirm(slot);
}

void World::SetStopped(Actor& actor, bool stopped) {
  Note(&actor, stopped ? "does not answer" : "answers again");
  promises_.OnStopped(actor.id, stopped);
  scheduler_->SetStopped(actor.id, stopped);
}

void World::TakeBack(Actor& actor, core::Request request) {
  Note(&actor, "does not take up #", Number(request.ticket));
  request.holder = actor.id;
  promises_.OnTakenBack(request.ticket);
  scheduler_->TakeBack(request, now_);
}

void World::Ending(Actor& actor, core::SlotId slot, Context* context) {
  Note(&actor, "leaves s", Number(slot), " ending");
  context->ending = slot;
  promises_.OnFreed(slot);
  scheduler_->Ending(slot);
}

void World::LetGo(Actor& actor) {
  device.contexts.remove_if([&](const Context& context) {
    if (context.holder != actor.id || context.ending == core::SlotId{})
      return false;
    Freed(actor, context.ending);
    return true;
  });
}

void World::RemoveHolder(Actor& actor) {
  LetGo(actor);
  Note(&actor, "leaves");
  promises_.OnRemove(actor.id);
  scheduler_->RemoveHolder(actor.id);
}

Device::Outcome World::FinishCreation(Actor& actor, core::SlotId slot,
                                      Context* context) {
  using Outcome = Device::Outcome;
  const Outcome outcome = device.Finish(context);
  if (outcome == Outcome::kCreated) {
    Note(&actor, "has created s", Number(slot));
    scheduler_->Created(slot, now_);
    return outcome;
  }
  if (outcome == Outcome::kFault) {
    Note(&actor, "meets a fault");
    Freed(actor, slot);
  } else {
    const bool full = outcome == Outcome::kFull;
    Note(&actor, "is refused s", Number(slot), full ? ": full" : ": columns");
    promises_.OnRefused(slot);
    scheduler_->Refused(
        slot, full ? core::Refusal::kFull : core::Refusal::kColumns, now_);
  }
  on_failure(outcome);
  return outcome;
}

}  // namespace npud::simulation
