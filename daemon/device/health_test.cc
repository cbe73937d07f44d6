#include "daemon/device/health.h"

#include <gtest/gtest.h>

namespace npud::daemon {
namespace {

using Action = Health::Plan::Action;

constexpr absl::Time kStart = absl::UnixEpoch();

Health Probing(bool has_recovery) {
  Health health(has_recovery);
  health.Opened();
  health.Suspect();
  EXPECT_EQ(health.Next({.creating = true}, kStart).action, Action::kNone);
  EXPECT_EQ(health.Next({}, kStart).action, Action::kProbe);
  return health;
}

TEST(Health, ProbesBackOffUntilOneWorks) {
  Health health = Probing(/*has_recovery=*/false);
  absl::Time now = kStart;
  for (const int pause_ms : {500, 1000, 2000, 4000, 8000, 8000}) {
    health.Probed("wedged", now);
    const Health::Plan plan = health.Next({}, now);
    EXPECT_EQ(plan.mode, core::Mode::kSick);
    EXPECT_FALSE(plan.open);
    now += absl::Milliseconds(pause_ms);
    EXPECT_EQ(plan.wake_time, now);
    EXPECT_EQ(health.Next({}, now).action, Action::kProbe);
  }
  health.Probed("", now);
  EXPECT_EQ(health.Next({}, now).mode, core::Mode::kServing);
}

TEST(Health, NoProbeOverturnsAVerdictBeforeItsTime) {
  Health health = Probing(/*has_recovery=*/false);
  const absl::Time until = kStart + absl::Seconds(30);
  health.Condemn("no run succeeds", until);
  health.Probed("", kStart);
  EXPECT_EQ(health.diagnosis(), "no run succeeds");
  EXPECT_EQ(health.Next({}, kStart).wake_time, until);
  EXPECT_EQ(health.Next({}, until).action, Action::kProbe);
  health.Probed("", until);
  EXPECT_EQ(health.Next({}, until).mode, core::Mode::kServing);
}

TEST(Health, RecoveryWaitsForAnUnusedDeviceAndIsNotRepeatedAtOnce) {
  Health health = Probing(/*has_recovery=*/true);
  health.Probed("wedged", kStart);
  EXPECT_EQ(health.Next({.workers = true}, kStart).action, Action::kNone);
  EXPECT_EQ(health.Next({.gated = true}, kStart).action, Action::kNone);
  EXPECT_EQ(health.Next({}, kStart).action, Action::kRecover);
  health.Recovered();
  EXPECT_EQ(health.Next({}, kStart).action, Action::kProbe);
  health.Probed("wedged", kStart);
  EXPECT_EQ(health.Next({}, kStart).action, Action::kNone);
  EXPECT_EQ(health.Next({}, kStart + absl::Minutes(1)).action,
            Action::kRecover);
}

TEST(Health, ADrainLetsNobodyCreateBesideAProbe) {
  Health health = Probing(/*has_recovery=*/false);
  health.Drain();
  EXPECT_EQ(health.Next({.gated = true}, kStart).mode, core::Mode::kPaused);
  health.Probed("", kStart);
  EXPECT_EQ(health.Next({.gated = true}, kStart).mode, core::Mode::kDraining);
  health.Next({}, kStart);
  EXPECT_EQ(health.state(), Health::State::kDrained);
}

TEST(Health, NoSwappedOutProgramComesBackToADrainedDevice) {
  Health health = Probing(/*has_recovery=*/false);
  health.Probed("", kStart);
  health.Drain();
  health.Next({}, kStart);
  const Health::Plan plan = health.Next({.gated = true}, kStart);
  EXPECT_EQ(plan.mode, core::Mode::kPaused);
  EXPECT_FALSE(plan.open);
}

}  // namespace
}  // namespace npud::daemon
