// Queue timeouts beside an npud that does not answer. The test plays npud, and
// passes the time in.

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "client/cpp/job_router.h"
#include "common/os/shared_memory.h"

namespace npud::client {
namespace {

class RouterTest : public testing::Test {
 protected:
  RouterTest() {
    router.OnConnected(1);
    NewMarks(/*npud_reads_bars=*/true);
  }

  void NewMarks(bool npud_reads_bars) {
    const UniqueFd memfd = CreateSharedMemory(StartMarks::kSize).value();
    Mapping mapping = Mapping::Create(memfd.get(), StartMarks::kSize,
                                      Mapping::Access::kReadWrite)
                          .value();
    bytes = mapping.bytes();
    marks =
        std::make_shared<StartMarks>(std::move(mapping), 1, npud_reads_bars);
  }

  // Returns the offset of the job's mark. Its bar comes next.
  size_t Send(PendingJob& job, std::chrono::minutes timeout) {
    job.options.queue_timeout = timeout;
    router.Add(job);
    router.Take(job);
    EXPECT_TRUE(router.Sent(job, 1, marks, {}));
    return job.mark.offset();
  }

  // What npud does before a run. Returns whether it may start.
  bool Start(size_t mark) {
    bytes[mark] = std::byte{1};
    return bytes[mark + 1] == std::byte{0};
  }

  static constexpr std::chrono::minutes kTimeout{1};
  JobRouter router{{.fast_path = false}};
  std::shared_ptr<StartMarks> marks;
  std::span<std::byte> bytes;
  PendingJob first, second, third;
};

TEST_F(RouterTest, GivesUpOnlyTheLateJobAndOnlyAfterTheGrace) {
  const size_t late = Send(first, kTimeout);
  const size_t patient = Send(second, 2 * kTimeout);
  router.Expire(first.deadline);
  EXPECT_TRUE(router.ended().empty());
  EXPECT_EQ(router.next_expiry(), first.give_up);
  router.Expire(first.give_up);
  EXPECT_EQ(router.ended(), std::vector{&first});
  EXPECT_TRUE(absl::IsDeadlineExceeded(first.outcome.status()));
  EXPECT_FALSE(Start(late));
  EXPECT_TRUE(Start(patient));
}

TEST_F(RouterTest, ABarStaysUntilNpudHasAnswered) {
  const size_t late = Send(first, kTimeout);
  router.Expire(first.give_up);
  EXPECT_NE(Send(second, kTimeout), late);
  EXPECT_FALSE(Start(late));
  router.OnOutcome(first.tag, absl::CancelledError(""));
  EXPECT_EQ(router.ended().size(), 1);
  EXPECT_EQ(Send(third, kTimeout), late);
  EXPECT_TRUE(Start(late));
}

TEST_F(RouterTest, AStartedJobWaitsForNpud) {
  ASSERT_TRUE(Start(Send(first, kTimeout)));
  router.Expire(first.give_up);
  EXPECT_TRUE(router.ended().empty());
  EXPECT_EQ(router.next_expiry(), kNever);
  router.OnOutcome(first.tag, RunResult{.state = RunState::kCompleted});
  EXPECT_TRUE(first.outcome.ok());
}

TEST_F(RouterTest, AJobThatIsBarredAsItStartsHasExpired) {
  const size_t mark = Send(first, kTimeout);
  bytes[mark] = bytes[mark + 1] = std::byte{1};
  router.OnOutcome(first.tag, absl::CancelledError(""));
  EXPECT_TRUE(absl::IsDeadlineExceeded(first.outcome.status()));
}

TEST_F(RouterTest, AJobWaitsForAnNpudThatWouldIgnoreTheBar) {
  NewMarks(/*npud_reads_bars=*/false);
  Send(first, kTimeout);
  router.Expire(first.give_up);
  EXPECT_TRUE(router.ended().empty());
}

}  // namespace
}  // namespace npud::client
