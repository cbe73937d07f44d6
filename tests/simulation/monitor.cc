#include "tests/simulation/monitor.h"

#include <algorithm>

#include "tests/simulation/trace.h"

namespace npud::simulation {
namespace {

using Action = daemon::Health::Plan::Action;

constexpr const char* kModes[] = {"paused", "serving", "draining", "sick"};

}  // namespace

Monitor::Monitor(World& world, bool has_recovery)
    : world_(world), has_recovery_(has_recovery), health_(has_recovery) {
  // Nobody waits for it to finish.
  done = true;
  world.on_failure = [this](Device::Outcome outcome) {
    if (outcome == Device::Outcome::kFull) CountAfter(world_.random.UpToMs(10));
    if (outcome != Device::Outcome::kFault ||
        health_->state() != daemon::Health::State::kReady) {
      return;
    }
    health_->Suspect();
    world_.scheduler().SetMode(core::Mode::kPaused);
  };
}

void Monitor::OnRestart() {
  ++epoch;
  health_.emplace(has_recovery_);
  wake_time_ = absl::InfiniteFuture();
  world_.device.probing = recovering_ = false;
  CountAfter(world_.random.UpToMs(20));
}

void Monitor::CountAfter(absl::Duration delay) {
  world_.After(this, delay, [this] {
    const int room = world_.device.limit - world_.device.outsiders;
    const int withheld = std::max(0, world_.budget - room);
    if (withheld != world_.withheld())
      world_.Note(nullptr, "withheld: ", withheld);
    world_.scheduler().SetWithheld(withheld);
    health_->Opened();
  });
}

daemon::Health::Facts Monitor::Facts() const {
  const core::Ledger& ledger = world_.scheduler().ledger();
  const bool cached = std::ranges::any_of(ledger.slots, [](const auto& entry) {
    return entry.second.kind != core::Kind::kGated && !entry.second.ending();
  });
  return {.creating = world_.scheduler().creating(),
          .workers = cached || ledger.Ending() > 0 || world_.device.probing,
          .gated = world_.scheduler().HasCommands(),
          .cached = cached,
          .unsettled = ledger.Ending() > 0};
}

bool Monitor::Advance() {
  const bool was_drained = health_->state() == daemon::Health::State::kDrained;
  const daemon::Health::Plan plan = health_->Next(Facts(), world_.now());
  if (plan.action == Action::kProbe) Probe();
  if (plan.action == Action::kRecover) Recover();
  if (health_->state() == daemon::Health::State::kDrained || recovering_) {
    if (!was_drained && !recovering_) world_.Note(nullptr, "drained");
    world_.Require(world_.device.contexts.empty() && !world_.device.probing,
                   "the device is in use while its driver may be reloaded");
  }
  if (plan.wake_time != std::exchange(wake_time_, plan.wake_time) &&
      plan.wake_time != absl::InfiniteFuture()) {
    world_.After(this, plan.wake_time - world_.now(), [] {});
  }
  if (plan.mode == world_.mode()) return false;
  world_.Note(nullptr, "mode: ", kModes[Number(plan.mode)]);
  world_.scheduler().SetMode(plan.mode);
  return true;
}

void Monitor::Probe() {
  Device& device = world_.device;
  world_.Note(nullptr, "probe");
  world_.Require(!device.probing && !device.Any([](const Context& c) {
    return c.creating && !c.late;
  }),
                 "the probe overlaps a creation");
  device.probing = true;
  world_.After(this, world_.random.UpToMs(300), [this, &device] {
    device.probing = false;
    world_.Note(nullptr, device.sick ? "the probe fails" : "the probe works");
    health_->Probed(device.sick ? "wedged" : "", world_.now());
  });
}

void Monitor::Recover() {
  world_.Note(nullptr, "recovery");
  recovering_ = true;
  world_.After(this, world_.random.UpToMs(1000), [this] {
    recovering_ = false;
    world_.device.sick &= world_.random.OneIn(3);
    health_->Recovered();
  });
}

}  // namespace npud::simulation
