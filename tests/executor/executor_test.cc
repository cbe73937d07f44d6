// The executor's long timeouts and rare turns, on a clock that the test moves.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "tests/executor/rig.h"

namespace npud::daemon {
namespace {

using testing::HasSubstr;
using Result = std::shared_ptr<std::optional<JobEnd>>;

class ExecutorTest : public testing::Test {
 protected:
  ExecutorTest() {
    rig_.npu.fate = [this](const wire::ToWorker& command) {
      if (fates_.empty() || fates_.front().first != command.command_case())
        return Fate::kWorks;
      const Fate fate = fates_.front().second;
      fates_.pop_front();
      return fate;
    };
  }

  Result Add(FakeClient& client, const std::shared_ptr<Job>& job) {
    auto result = std::make_shared<std::optional<JobEnd>>();
    job->on_end = [result](JobEnd end) { *result = std::move(end); };
    rig_.loop->Call([&] { client.queue().Add(job); });
    return result;
  }
  Result Add(FakeClient& client) { return Add(client, client.MakeJob("a")); }

  // How it has ended after this much more time, or kNone.
  Outcome After(absl::Duration time, const Result& result) {
    rig_.loop->Advance(time);
    return result->value_or(JobEnd()).outcome;
  }

  Rig rig_{/*budget=*/1};
  // For the next commands of these kinds.
  std::deque<std::pair<wire::ToWorker::CommandCase, Fate>> fates_;
  FakeClient client_{rig_, /*faulty=*/true};
};

TEST_F(ExecutorTest, AHungRunEndsAtItsTimeoutOnceTheDriverHasLetGo) {
  fates_ = {{wire::ToWorker::kRun, Fate::kHangs}};
  const Result hung = Add(client_);
  EXPECT_EQ(After(absl::Minutes(2) + FakeNpu::kLinger, hung), Outcome::kNone);
  EXPECT_EQ(After(absl::Milliseconds(100), hung), Outcome::kTimeout);
  EXPECT_EQ(hung->value_or(JobEnd()).result.blame(), v1::BLAME_CERTAIN);
}

TEST_F(ExecutorTest, AJobGoesToANewWorkerAfterAMinuteOfSilence) {
  fates_ = {{wire::ToWorker::kRun, Fate::kSilent}};
  const Result job = Add(client_);
  EXPECT_EQ(After(absl::Seconds(60), job), Outcome::kNone);
  EXPECT_EQ(After(absl::Seconds(4), job), Outcome::kCompleted);
}

TEST_F(ExecutorTest, FourSilentWorkersInARowMeanASickDevice) {
  fates_.assign(4, {wire::ToWorker::kPrepare, Fate::kSilent});
  const Result job = Add(client_);
  EXPECT_EQ(After(absl::Seconds(4 * 30), job), Outcome::kNone);
  EXPECT_EQ(After(absl::Seconds(13), job), Outcome::kSick);
}

TEST_F(ExecutorTest, ADeadlineHoldsInEachPlaceWhereAJobWaits) {
  fates_ = {{wire::ToWorker::kRun, Fate::kHangs}};
  FakeClient running(rig_, true, "group");
  FakeClient ready(rig_, true, "group");
  const auto hang = running.MakeJob("a");
  hang->run_timeout = absl::Hours(1);
  Add(running, hang);
  rig_.loop->Advance(absl::Seconds(1));
  const Result results[] = {Add(running), Add(ready), Add(client_)};
  rig_.loop->Advance(absl::Minutes(10) - absl::Milliseconds(1));
  for (const Result& result : results) EXPECT_FALSE(result->has_value());
  for (const Result& result : results)
    EXPECT_EQ(After(absl::Milliseconds(1), result), Outcome::kDeadline);
}

TEST_F(ExecutorTest, ADeadShareGroupsHangEndsWithinASecond) {
  fates_ = {{wire::ToWorker::kRun, Fate::kHangs}};
  std::optional<FakeClient> member(std::in_place, rig_, true, "group");
  Add(*member);
  const Result other = Add(client_);
  EXPECT_EQ(After(absl::Seconds(1), other), Outcome::kNone);
  rig_.loop->Call([&] { member.reset(); });
  EXPECT_EQ(After(absl::Seconds(1) + FakeNpu::kLinger, other),
            Outcome::kCompleted);
}

TEST_F(ExecutorTest, AContextOfTheSameDesignIsNotTheSameContext) {
  const Result first = Add(client_);
  Add(client_, client_.MakeJob("b"));
  ASSERT_EQ(After(absl::Seconds(1), Add(client_)), Outcome::kCompleted);
  const auto job = client_.MakeJob("a");
  job->leg().only_in = first->value_or(JobEnd()).contexts.at(0);
  EXPECT_EQ(After(absl::Seconds(1), Add(client_, job)), Outcome::kContextGone);
}

TEST_F(ExecutorTest, AJobThatIsRefusedBesideARingRunsOnceThatHasClosed) {
  fates_ = {{wire::ToWorker::kRoute, Fate::kWorks},
            {wire::ToWorker::kRun, Fate::kNeedsHeap}};
  const Result opener = Add(client_, client_.MakeJob("a", /*with_ring=*/true));
  EXPECT_EQ(After(absl::Seconds(1), Add(client_)), Outcome::kCompleted);
  EXPECT_EQ(opener->value_or(JobEnd()).result.route(), 1);
  EXPECT_TRUE(fates_.empty());
}

TEST_F(ExecutorTest, ARingsRunTimeoutStartsAnewAfterANewRoute) {
  const auto add_route = [&] {
    const auto job = client_.MakeJob("a", /*with_ring=*/true);
    job->run_timeout = absl::Seconds(3);
    return Add(client_, job);
  };
  bool closed = false;
  client_.on_ring_closed = [&](const v1::RingClosed&) { closed = true; };
  fates_ = {{wire::ToWorker::kRoute, Fate::kHangs}};
  add_route();
  rig_.loop->Advance(absl::Milliseconds(2010));
  // That entry completes and another begins, unseen but for the new route.
  ring::Ring& ring = client_.ring();
  ring.submitted = ring.cursor = 2;
  ring.completed = ring.routes[0] = 1;
  ASSERT_EQ(After(absl::Milliseconds(10), add_route()), Outcome::kCompleted);
  rig_.loop->Advance(absl::Milliseconds(2900));
  EXPECT_EQ(ring.cursor, 2);
  rig_.loop->Advance(absl::Seconds(1) + FakeNpu::kLinger);
  EXPECT_TRUE(closed);
}

TEST_F(ExecutorTest, ARingsHungEntryEndsAtTheRunTimeout) {
  fates_ = {{wire::ToWorker::kRoute, Fate::kHangs}};
  std::string detail;
  client_.on_ring_closed = [&](const v1::RingClosed& closed) {
    detail = closed.failure().detail();
  };
  Add(client_, client_.MakeJob("a", /*with_ring=*/true));
  rig_.loop->Advance(absl::Minutes(2));
  EXPECT_EQ(detail, "");
  rig_.loop->Advance(absl::Seconds(1) + FakeNpu::kLinger);
  EXPECT_THAT(detail, HasSubstr("passed its timeout of 2m"));
}

}  // namespace

}  // namespace npud::daemon
