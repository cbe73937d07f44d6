#include "tools/npusim/model/schedule.h"

#include "gtest/gtest.h"
#include "tools/npusim/model/contexts.h"

namespace npud::sim {
namespace {

constexpr Nanos kUs = kMicrosecond;
constexpr Nanos kMs = kMillisecond;

class ScheduleTest : public testing::Test {
 protected:
  void Boot(Identity identity) {
    device_.identity = identity;
    device_.settings = DefaultSettings(identity);
  }

  Reply Create(uint32_t columns = 4) {
    return CreateContext(device_, {.file = 1, .caller = 2, .columns = columns});
  }

  Context& NewContext(uint32_t columns = 4) {
    return *device_.Find(1, Create(columns).handle);
  }

  // Follows a job as a waiter does, and returns when it ended.
  Nanos End(Context& context, uint64_t job, Outcome expected) {
    Advance(device_, device_.now);
    Progress progress;
    while ((progress = Look(device_, context, job)).outcome ==
           Outcome::kPending) {
      Advance(device_, progress.next_change);
    }
    EXPECT_EQ(progress.outcome, expected);
    return device_.now;
  }

  Device device_{};
};

TEST_F(ScheduleTest, ManagementCallsTakeTurns) {
  Boot({});
  EXPECT_EQ(Create().returns_at, 35 * kMs);
  Advance(device_, 10 * kMs);
  EXPECT_EQ(Create().returns_at, 70 * kMs);
  EXPECT_EQ(PassThroughMutex(device_, 1).returns_at, 70 * kMs);
  EXPECT_EQ(Open(device_).returns_at, 82 * kMs);
  Advance(device_, 70 * kMs);
  EXPECT_EQ(Create().returns_at, 105 * kMs);
  EXPECT_EQ(device_.counters.creations_overlapping, 1u);
}

TEST_F(ScheduleTest, Npu2RunsOneJobAtATimeAndPaysForSwitches) {
  Boot({});
  Context& a = NewContext(1);
  Context& b = NewContext(1);
  for (Context* context : {&a, &a, &b, &a}) {
    Submit(device_, *context, {50 * kUs});
  }
  EXPECT_EQ(End(a, 1, Outcome::kFinished), 100 * kUs);
  EXPECT_EQ(End(b, 0, Outcome::kFinished), 370 * kUs);
  EXPECT_EQ(End(a, 2, Outcome::kFinished), 640 * kUs);
}

TEST_F(ScheduleTest, Npu1RunsDisjointPartitionsTogether) {
  Boot({Generation::kNpu1});
  Context& a = NewContext(2);
  Context& b = NewContext(2);
  Context& sharer = NewContext(2);
  for (Context* context : {&a, &b, &sharer}) Submit(device_, *context, {kMs});
  EXPECT_EQ(End(b, 0, Outcome::kFinished), kMs);
  EXPECT_EQ(End(sharer, 0, Outcome::kFinished), 2220 * kUs);
}

TEST_F(ScheduleTest, TrafficPostponesTheWatchdog) {
  Boot({});
  device_.settings.context_timers = false;
  Context& hung = NewContext();
  Context& queued = NewContext();
  Submit(device_, hung, {kForever});
  Advance(device_, kSecond);
  Submit(device_, queued, {780 * kUs});
  EXPECT_EQ(End(hung, 0, Outcome::kTimedOut), 3 * kSecond);
  EXPECT_EQ(End(queued, 0, Outcome::kFinished), 3 * kSecond + kMs);
}

TEST_F(ScheduleTest, WithATimerEachAWaitingContextIsResetFirst) {
  Boot({.driver = Driver::kMainline010});
  Context& hung = NewContext();
  Context& queued = NewContext();
  Submit(device_, hung, {kForever});
  Advance(device_, kSecond);
  Submit(device_, queued, {kMs});
  EXPECT_EQ(End(queued, 0, Outcome::kTimedOut), 3 * kSecond);
  EXPECT_EQ(End(hung, 0, Outcome::kTimedOut), 6 * kSecond);
}

TEST_F(ScheduleTest, ARunKeepsAllTheContextsOfItsDeadProcess) {
  Boot({});
  NewContext();
  Submit(device_, NewContext(), {kSecond});
  const Token file = 1;
  Bury(device_, {&file, 1});
  Advance(device_, 999 * kMs);
  EXPECT_EQ(device_.context_count, 2u);
  Advance(device_, kSecond);
  EXPECT_EQ(device_.context_count, 0u);
}

TEST_F(ScheduleTest, MainlineKillsEvenAHealthyJobAfterAMinute) {
  Boot({.driver = Driver::kMainline});
  Context& context = NewContext();
  Submit(device_, context, {61 * kSecond});
  Advance(device_, kSecond);
  Submit(device_, context, {kMs});
  EXPECT_EQ(End(context, 1, Outcome::kAborted), 60 * kSecond);
  EXPECT_EQ(device_.counters.runs, 1u);
}

TEST_F(ScheduleTest, QueriesKeepTheDeviceAwakeAndWakingTakesTime) {
  Boot({});
  Context& context = NewContext();
  for (const Nanos time : {4 * kSecond, 8 * kSecond}) {
    Advance(device_, time);
    PassThroughMutex(device_, 1);
  }
  EXPECT_EQ(device_.counters.suspends, 0u);
  Advance(device_, 13 * kSecond);
  Submit(device_, context, {kMs});
  EXPECT_EQ(End(context, 0, Outcome::kFinished), 13 * kSecond + 71 * kMs);
}

}  // namespace
}  // namespace npud::sim
