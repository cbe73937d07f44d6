#include "daemon/history/query_queue.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace npud::daemon {
namespace {

// Each task is named by a number, and a slow one reads until it is cancelled.
class QueryQueueTest : public testing::Test {
 protected:
  ~QueryQueueTest() override {
    loop_->Call([this] { queue_.reset(); });
  }

  void Add(uid_t uid, int name, bool slow) {
    const auto prepare = [slow]() -> QueryQueue::Read {
      return [slow](const std::atomic<bool>& cancelled) {
        while (slow && !cancelled) std::this_thread::yield();
      };
    };
    const auto done = [this, name](const absl::Status& status) {
      (status.ok() ? answered_ : refused_).push_back(name);
      if (answered_.size() == wanted_) loop_->Stop();
    };
    loop_->Call([&] { tokens_[name] = queue_->Add({uid}, {prepare, done}); });
  }

  void RunUntilAnswers(size_t count) {
    wanted_ = count;
    loop_->Run();
  }

  const std::unique_ptr<EventLoop> loop_ = EventLoop::Create().value();
  std::optional<QueryQueue> queue_{*loop_};
  std::map<int, std::shared_ptr<void>> tokens_;
  std::vector<int> answered_;
  std::vector<int> refused_;
  size_t wanted_ = SIZE_MAX;
};

TEST_F(QueryQueueTest, OneUsersQueriesHoldNobodyElseUp) {
  const int most = 1 + QueryQueue::kMaxWaitingOfAUser;
  for (int name = 0; name <= most; ++name) Add(1, name, /*slow=*/true);
  Add(2, 100, /*slow=*/false);
  RunUntilAnswers(1);
  EXPECT_THAT(answered_, testing::ElementsAre(100));
  EXPECT_THAT(refused_, testing::ElementsAre(most));
}

TEST_F(QueryQueueTest, UsersTakeTurnsAndADroppedQueryMakesRoom) {
  for (uid_t uid = 0; uid < QueryQueue::kMaxRunning; ++uid)
    Add(uid, static_cast<int>(uid), /*slow=*/true);
  for (const int name : {10, 11}) Add(0, name, /*slow=*/false);
  for (const int name : {20, 21}) Add(9, name, /*slow=*/false);
  tokens_.erase(0);
  RunUntilAnswers(4);
  EXPECT_THAT(answered_, testing::ElementsAre(20, 10, 21, 11));
}

}  // namespace
}  // namespace npud::daemon
