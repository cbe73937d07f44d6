#include "daemon/device/failure_tally.h"

#include <gtest/gtest.h>

#include <string>

namespace npud::daemon {

constexpr absl::Time kNow = absl::UnixEpoch();

TEST(FailureTally, OneUserIsNeverEnough) {
  FailureTally tally;
  EXPECT_FALSE(tally.Add(2, "another's", kNow));
  for (int i = 0; i < 100; ++i)
    EXPECT_FALSE(tally.Add(1, std::to_string(i), kNow));
  EXPECT_FALSE(tally.Add(2, "another's", kNow));
  EXPECT_TRUE(tally.Add(2, "another's second", kNow));
}

TEST(FailureTally, NorIsOneDesign) {
  FailureTally tally;
  for (uid_t user = 0; user < 100; ++user)
    EXPECT_FALSE(tally.Add(user, "bad", kNow));
}

TEST(FailureTally, OldFailuresAreForgotten) {
  FailureTally tally;
  for (uid_t user = 0; user < 100; ++user) {
    EXPECT_FALSE(
        tally.Add(user, std::to_string(user), kNow + absl::Minutes(1) * user));
  }
}

}  // namespace npud::daemon
