#include "common/ring/ring.h"

#include <chrono>

#include "gtest/gtest.h"

namespace npud::ring {
namespace {

using std::chrono::microseconds;

bool Covers(const Pace& pace, microseconds wait) {
  return pace.Next().from <= wait && wait < pace.Next().until;
}

TEST(PaceTest, SpinsOnlyAroundTheEndOfASteadyWait) {
  for (const int us : {20, 280, 1000, 4000}) {
    Pace pace;
    for (int i = 0; i < 3; ++i) pace.Record(microseconds(us));
    EXPECT_TRUE(Covers(pace, microseconds(us))) << us;
    EXPECT_LE(pace.Next().until - pace.Next().from, microseconds(325)) << us;
  }
}

TEST(PaceTest, DoesNotSpinForALongWait) {
  Pace pace;
  pace.Record(microseconds(50'000));
  EXPECT_EQ(pace.Next().until, microseconds(0));
}

TEST(PaceTest, OneDelayDoesNotPutItOff) {
  Pace pace;
  pace.Record(microseconds(280));
  pace.Record(microseconds(280));
  pace.Record(microseconds(50'000));
  EXPECT_TRUE(Covers(pace, microseconds(280)));
}

TEST(PaceTest, MostlyStopsSpinningWhileThatDoesNotPay) {
  Pace pace;
  int spins = 0;
  for (int i = 0; i < 1000; ++i) {
    const Spin spin = pace.Next();
    spins += spin.until > spin.from ? 1 : 0;
    // The other side runs only once this one has gone to sleep.
    pace.Record(spin.until + microseconds(30));
  }
  EXPECT_LT(spins, 100);
}

}  // namespace
}  // namespace npud::ring
