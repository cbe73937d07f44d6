// Turns a seed into a machine, its work and its misfortunes.

#include "tests/simulation/simulation.h"

#include <algorithm>
#include <functional>
#include <memory>

#include "tests/simulation/actors.h"
#include "tests/simulation/monitor.h"
#include "tests/simulation/world.h"

namespace npud::simulation {
namespace {

class Scenario {
 public:
  Scenario(uint64_t seed, std::string* trace)
      : world_(seed, trace), random_(world_.random) {}

  std::string Run() {
    ChooseMachine();
    world_.StartDaemon();
    auto monitor = std::make_unique<Monitor>(world_, random_.OneIn(2));
    monitor_ = monitor.get();
    world_.Add(std::move(monitor), absl::ZeroDuration());
    AddWork();
    for (int n = random_.Between(0, 4); n > 0; --n) {
      world_.After(nullptr, random_.UpToMs(800), [this] { Misfortune(); });
    }
    return world_.Run([this] { return monitor_->Advance(); });
  }

 private:
  void ChooseMachine() {
    const bool npu1 = random_.OneIn(2);
    world_.device.limit = npu1 ? 6 : 16;
    // A small budget is contested by few actors, which keeps a seed cheap.
    world_.budget = random_.Between(3, npu1 ? 6 : 8);
    if (random_.OneIn(4)) world_.budget = world_.device.limit;
    world_.policy.partitions = npu1;
    world_.policy.max_tenants = npu1 ? 1 : 0;
    if (random_.OneIn(4)) world_.policy.max_tenants = random_.Between(0, 3);
    world_.most_tenants = world_.policy.max_tenants;
    mixed_widths_ = npu1 && random_.OneIn(4);
    squatter_ = random_.OneIn(4);
    // A firm one would rightly keep out all who need its columns or its place.
    firm_squatter_ = squatter_ && world_.most_tenants == 0 && !mixed_widths_ &&
                     world_.budget > 3 && random_.OneIn(2);
  }

  core::Request NewTenant() {
    core::Request base = {.tenant = world_.NewTenant()};
    base.user = random_.Between(1, 3);
    if (mixed_widths_ && random_.OneIn(2)) base.columns = 4;
    return base;
  }

  void Add(std::unique_ptr<Actor> actor) {
    world_.Add(std::move(actor), random_.UpToMs(300));
  }

  void AddWork() {
    for (int n = random_.Between(2, 7); n > 0; --n) {
      core::Request base = NewTenant();
      const int kind = random_.Between(1, 10);
      if (kind <= 6) {
        Add(NewCommand(world_, {base, firm_squatter_}));
      } else if (kind <= 9) {
        DomainPlan plan = {.base = base};
        plan.clients = random_.Between(1, 3);
        plan.jobs = random_.Between(1, 3);
        plan.designs = random_.Between(1, 6);
        Add(NewDomain(world_, plan));
      } else {
        base.kind = core::Kind::kPinned;
        Add(NewDomain(world_, {.base = base, .jobs = 3}));
      }
    }
    if (random_.OneIn(6)) {
      Add(NewDomain(world_, {.base = NewTenant(), .designs = 2, .hog = true}));
    }
    if (squatter_) AddSquatter();
  }

  void AddSquatter() {
    ProgramPlan plan = {.base = NewTenant(), .squats = true};
    plan.base.swappable = !firm_squatter_;
    plan.contexts = random_.Between(
        1, firm_squatter_ ? std::min(3, world_.budget - 3) : world_.budget);
    world_.Add(NewProgram(world_, plan), absl::ZeroDuration());
  }

  void Misfortune() {
    switch (random_.Between(1, 9)) {
      case 1:
        return world_.StartDaemon();
      case 2:
        return Outsiders();
      case 3:
        return Sickness();
      case 4:
        return Drain();
      case 5:
        return Reload();
      case 6:
        world_.Note(nullptr, "a false alarm");
        return world_.on_failure(Device::Outcome::kFault);
      case 7:
        return Strike([this](Actor& a) { a.Stop(random_.UpToMs(15000)); });
      default:
        return Strike([](Actor& a) { a.Kill(); });
    }
  }

  void Later(std::function<void()> action) {
    const int most_ms = random_.OneIn(4) ? 12000 : 500;
    world_.After(nullptr, random_.UpToMs(most_ms), std::move(action));
  }

  void Strike(const std::function<void(Actor&)>& blow) {
    const auto& actors = world_.actors();
    Actor& victim =
        *actors[random_.Between(0, static_cast<int>(actors.size()) - 1)];
    if (victim.started && !victim.done) blow(victim);
  }

  void Outsiders() {
    Device& device = world_.device;
    const int wanted = device.limit - random_.Between(0, world_.budget - 1);
    int taken = 0;
    for (; taken < wanted && !device.full(); ++taken) ++device.outsiders;
    world_.Note(nullptr, "outsiders take ", taken);
    monitor_->CountAfter(random_.UpToMs(1000));
    Later([this, taken] {
      world_.Note(nullptr, "outsiders free ", taken);
      world_.device.outsiders -= taken;
      monitor_->CountAfter(random_.UpToMs(200));
    });
  }

  void Sickness() {
    world_.Note(nullptr, "the device falls sick");
    world_.device.sick = true;
    Later([this] { world_.device.sick = false; });
  }

  void Drain() {
    world_.Note(nullptr, "drain");
    monitor_->health().Drain();
    Later([this] {
      world_.Note(nullptr, "resume");
      monitor_->health().Resume();
    });
  }

  void Reload() {
    core::Policy& policy = world_.policy;
    policy.quantum = absl::Milliseconds(random_.Between(50, 300));
    policy.idle_timeout = random_.UpToMs(2000);
    if (policy.max_tenants > 0 && !mixed_widths_) {
      policy.max_tenants = random_.Between(1, 3);
      world_.most_tenants = std::max(world_.most_tenants, policy.max_tenants);
    }
    world_.Note(nullptr, "reload with max_tenants ", policy.max_tenants);
    world_.scheduler().SetPolicy(policy);
  }

  World world_;
  Random& random_;
  Monitor* monitor_ = nullptr;
  bool mixed_widths_ = false;
  bool squatter_ = false;
  bool firm_squatter_ = false;
};

}  // namespace

std::string Simulate(uint64_t seed, std::string* trace) {
  return Scenario(seed, trace).Run();
}

}  // namespace npud::simulation
