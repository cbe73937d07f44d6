// `npuctl exec`: it makes its reservations, and keeps them until its children
// have ended.

#include <algorithm>
#include <vector>

#include "tests/simulation/actors.h"

namespace npud::simulation {
namespace {

class Command : public Actor {
 public:
  Command(World& world, const CommandPlan& plan)
      : world_(world), random_(world.random), plan_(plan) {}

  void Start() override {
    programs_.resize(random_.OneIn(4) ? 2 : 1, {.base = plan_.base});
    int needed = 0;
    for (ProgramPlan& program : programs_) {
      program.contexts =
          random_.OneIn(4) ? random_.Between(4, 10) : random_.Between(1, 3);
      program.runs = random_.Between(0, random_.OneIn(4) ? 24 : 4);
      program.runs_job = program.contexts < 3 && random_.OneIn(6);
      needed += program.contexts + (program.runs_job ? 1 : 0);
    }
    nests_ = !plan_.nested && random_.OneIn(10);
    pins_ = random_.OneIn(12);

    core::Request request = plan_.base;
    request.kind = core::Kind::kReservation;
    if (random_.OneIn(plan_.nested ? 3 : 10)) {
      wanted_.emplace_back(request).exclusive = true;
    }
    if (random_.OneIn(plan_.nested ? 2 : 5)) {
      request.contexts = random_.OneIn(4) ? random_.Between(1, needed) : needed;
      wanted_.push_back(request);
    }
    // Nested commands share the larger of their reservations.
    const bool shares = nests_ || plan_.nested;
    const bool covered = request.contexts == needed && !shares && !pins_;
    plan_.reserved |= !wanted_.empty();
    for (ProgramPlan& program : programs_) {
      program.covered = covered;
      program.reserved = plan_.reserved || nests_;
      program.base.swappable = !plan_.reserved && !random_.OneIn(8);
      if (random_.OneIn(4)) program.base.idle_after = absl::ZeroDuration();
    }
    Proceed();
  }

  void OnDecision(const core::Decision& decision) override {
    if (decision.type == core::Decision::Type::kReserved) {
      ++granted_;
      return Proceed();
    }
    world_.Require(decision.denial != core::Denial::kStalled || plan_.nested ||
                       granted_ > 0,
                   "a command that holds nothing is told of a deadlock");
    Exit();
  }

  void OnRestart() override {
    if (done) return;
    for (size_t i = 0; i < granted_; ++i) {
      world_.Restore(*this, wanted_[i], /*creating=*/false);
    }
    if (granted_ < wanted_.size()) Proceed();
  }

  void Kill() override {
    world_.Note(this, "is killed");
    Exit();
  }

 private:
  void Proceed() {
    if (granted_ < wanted_.size()) {
      core::Request request = wanted_[granted_];
      if (plan_.beside_squatter)
        request.deadline = world_.now() + 2 * kLongestWait;
      if (plan_.nested || granted_ > 0)
        request.deadline = world_.now() + kFirmTimeout;
      world_.Submit(*this, request);
      return;
    }
    for (const ProgramPlan& program : programs_) {
      Spawn(NewProgram(world_, program));
    }
    if (nests_) {
      CommandPlan inner = plan_;
      inner.nested = true;
      Spawn(NewCommand(world_, inner));
    }
    if (random_.OneIn(6)) {
      Spawn(NewDomain(world_, {.base = plan_.base, .jobs = 3, .designs = 3}));
    }
    if (pins_) {
      core::Request base = plan_.base;
      base.kind = core::Kind::kPinned;
      Spawn(NewDomain(world_, {.base = base, .jobs = 2}));
    }
  }

  void Spawn(std::unique_ptr<Actor> child) {
    ++children_;
    world_.Add(std::move(child), random_.UpToMs(50)).on_done = [this] {
      if (--children_ == 0) Exit();
    };
  }

  void Exit() {
    if (done) return;
    if (!wanted_.empty()) world_.RemoveHolder(*this);
    world_.Done(*this);
  }

  World& world_;
  Random& random_;
  CommandPlan plan_;
  std::vector<ProgramPlan> programs_;
  bool nests_ = false;
  bool pins_ = false;
  std::vector<core::Request> wanted_;
  size_t granted_ = 0;
  int children_ = 0;
};

}  // namespace

std::unique_ptr<Actor> NewCommand(World& world, const CommandPlan& plan) {
  return std::make_unique<Command>(world, plan);
}

}  // namespace npud::simulation
