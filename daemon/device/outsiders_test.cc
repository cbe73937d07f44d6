#include "daemon/device/outsiders.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <initializer_list>

#include "absl/time/time.h"
#include "daemon/scheduler/core/scheduler.h"

namespace npud::daemon {
namespace {

// The driver's count, and how many outsiders the list after it named.
struct Look {
  int counted, named;
};

uint64_t CreatedAfter(std::initializer_list<Look> looks) {
  const core::Scheduler core({});
  Outsiders outsiders(core);
  for (const Look& look : looks) {
    outsiders.BeginCount(absl::UnixEpoch());
    outsiders.EndCount(look.counted, look.named);
  }
  return outsiders.created();
}

TEST(Outsiders, ProgramsThatFollowEachOtherAddUp) {
  EXPECT_EQ(CreatedAfter({{2, 2}, {5, 5}, {0, 0}, {3, 3}, {1, 1}, {2, 2}}), 9);
}

TEST(Outsiders, AContextThatEndsBetweenCountAndListIsNotNew) {
  EXPECT_EQ(CreatedAfter({{5, 5}, {3, 2}, {0, 0}}), 5);
  EXPECT_EQ(CreatedAfter({{1, 1}, {1, 0}, {1, 0}, {0, 0}, {1, 1}}), 2);
}

TEST(Outsiders, AContextThatBeginsBetweenCountAndListCountsOnce) {
  EXPECT_EQ(CreatedAfter({{1, 2}, {2, 2}, {0, 0}}), 2);
}

}  // namespace
}  // namespace npud::daemon
