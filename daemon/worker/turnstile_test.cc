#include "daemon/worker/turnstile.h"

#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace npud::worker {
namespace {

TEST(TurnstileTest, OneContextIsSharedAndAnotherGivesUpInTheEnd) {
  Turnstile turnstile;
  auto first = turnstile.Enter(1, /*returning=*/true);
  auto second = turnstile.Enter(1, /*returning=*/false);
  ASSERT_NE(first, nullptr);
  ASSERT_NE(second, nullptr);
  second = nullptr;
  EXPECT_EQ(turnstile.Enter(2, /*returning=*/false), nullptr);
  first = nullptr;
  EXPECT_NE(turnstile.Enter(2, /*returning=*/false), nullptr);
}

// A thread stops only when all have entered often, so starvation would hang.
TEST(TurnstileTest, ContextsNeverOverlapOrStarve) {
  constexpr int kThreads = 6;
  Turnstile turnstile;
  std::array<std::atomic<int>, 3> inside = {};
  std::atomic<int> satisfied = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, slot = i % 3, returning = i < 4] {
      for (int entries = 0; satisfied < kThreads;) {
        const auto pass = turnstile.Enter(slot, returning);
        if (pass == nullptr) continue;
        ++inside[slot];
        std::this_thread::yield();
        EXPECT_EQ(inside[(slot + 1) % 3] + inside[(slot + 2) % 3], 0);
        --inside[slot];
        if (++entries == 20) ++satisfied;
      }
    });
  }
}

}  // namespace
}  // namespace npud::worker
