// A gated program. It outlives npud, and can be stopped during its turn.

#include <utility>
#include <vector>

#include "tests/simulation/actors.h"

namespace npud::simulation {
namespace {

using Type = core::Command::Type;

// The core cannot see that a program waits for its job. So where admission was
// bypassed, only the job's deadline may end a deadlock.
constexpr absl::Duration kJobTimeout = absl::Minutes(5);

class Program : public Actor {
 public:
  Program(World& world, const ProgramPlan& plan)
      : world_(world), random_(world.random), plan_(plan) {
    plan_.base.kind = core::Kind::kGated;
    lingers = plan.squats;
  }

  void Start() override {
    world_.Note(this, "needs ", plan_.contexts, " at once",
                plan_.runs_job ? " and a job" : "");
    to_create_ = plan_.contexts;
    if (!plan_.squats) return Ask();
    while (std::ssize(held_) < plan_.contexts) {
      Begin({});
      held_.back().context->creating = false;
    }
    OnRestart();
  }

  void OnCommand(const core::Command& command) override {
    if (command.type == Type::kCreate) return Create(command.slot);
    if (command.type == Type::kTurnExpired) {
      held_.back().context->late = true;
      return;
    }
    asking_ = false;
    if (command.denial != core::Denial::kStalled) return Exit();
    const bool modest = plan_.contexts + (plan_.runs_job ? 1 : 0) <=
                        world_.policy.guaranteed_holds;
    world_.Require(world_.room_was_lost || !(modest || plan_.covered) ||
                       world_.overbooked.contains(plan_.base.tenant),
                   "a program fails because others hold contexts");
    // Like Python's runtime, it may evict one of its own and try again.
    if (held_.empty() || random_.OneIn(3)) return Exit();
    FreeOldest();
    Ask();
  }

  void OnRestart() override {
    for (Held& held : held_) {
      held.slot = world_.Restore(*this, plan_.base, held.context->creating);
      held.restored = true;
    }
    if (asking_) Ask();
  }

  void Kill() override {
    world_.Note(this, "is killed");
    if (done || asking_ || held_.empty() || held_.back().context->creating)
      return Exit();
    ++epoch;
    for (const Held& held : std::exchange(held_, {}))
      world_.Ending(*this, held.slot, held.context);
    world_.After(this, random_.UpToMs(8000), [this] { Exit(); });
  }

 private:
  struct Held {
    core::SlotId slot;
    Context* context;
    bool restored = false;
  };

  void Ask() {
    core::Request request = plan_.base;
    if (random_.OneIn(30)) {
      request.deadline = world_.now() + random_.UpToMs(500);
    }
    asking_ = true;
    world_.Submit(*this, request);
  }

  void Begin(core::SlotId slot) {
    held_.push_back({slot, world_.device.Begin({.holder = id,
                                                .tenant = plan_.base.tenant,
                                                .columns = plan_.base.columns,
                                                .gated = true})});
  }

  void Create(core::SlotId slot) {
    asking_ = false;
    Begin(slot);
    const bool stopped = random_.OneIn(60);
    silent_since_ = world_.now();
    world_.After(this, random_.UpToMs(stopped ? 15000 : 40),
                 [this] { FinishCreation(); });
  }

  void FinishCreation() {
    const Held held = held_.back();
    if (to_create_ > 1 || plan_.runs_job) WantMore();
    const auto outcome = world_.FinishCreation(*this, held.slot, held.context);
    if (outcome != Device::Outcome::kCreated) {
      held_.pop_back();
      asking_ = true;
      if (outcome == Device::Outcome::kFault) return Exit();
      // A restored slot has no request to go back to.
      if (!held.restored) return;
      world_.Freed(*this, held.slot);
      Ask();
    } else if (--to_create_ > 0) {
      world_.After(this, Pause(20), [this] {
        WantMore();
        Ask();
      });
    } else if (plan_.runs_job) {
      world_.After(this, Pause(20), [this] {
        WantMore();
        RunJob();
      });
    } else {
      world_.After(this, Pause(200), [this] { WindDown(); });
    }
  }

  // Ends a time in which the core heard nothing from it.
  void WantMore() {
    const absl::Time since = std::exchange(silent_since_, world_.now());
    if (world_.now() - since < world_.shortest_stall) return;
    world_.Note(this, "wakes");
    world_.on_sleeper_wakes();
  }

  void RunJob() {
    core::Request base = plan_.base;
    base.kind = core::Kind::kCached;
    base.deadline = world_.now() + kJobTimeout;
    Actor& job =
        world_.Add(NewDomain(world_, {.base = base}), absl::ZeroDuration());
    job.on_done = [this, deadline = base.deadline] {
      world_.Require(world_.now() < deadline || world_.room_was_lost ||
                         !world_.overbooked.empty(),
                     "a job fails because others hold contexts");
      if (!done) Exit();
    };
  }

  // Now and then, long enough to count as idle.
  absl::Duration Pause(int usual_ms) {
    return random_.UpToMs(random_.OneIn(20) ? 12000 : usual_ms);
  }

  void WindDown() {
    if (held_.empty() || random_.OneIn(2)) return Exit();
    FreeOldest();
    world_.After(this, random_.UpToMs(10), [this] { WindDown(); });
  }

  void FreeOldest() {
    world_.device.Remove(held_.front().context);
    world_.Freed(*this, held_.front().slot);
    held_.erase(held_.begin());
  }

  void Exit() {
    ++epoch;
    asking_ = false;
    for (const Held& held : held_) world_.device.Remove(held.context);
    held_.clear();
    world_.RemoveHolder(*this);
    world_.Done(*this);
  }

  World& world_;
  Random& random_;
  ProgramPlan plan_;
  int to_create_ = 0;
  bool asking_ = false;
  absl::Time silent_since_;
  std::vector<Held> held_;
};

}  // namespace

std::unique_ptr<Actor> NewProgram(World& world, const ProgramPlan& plan) {
  return std::make_unique<Program>(world, plan);
}

}  // namespace npud::simulation
