// Runs a fuzzer without libFuzzer, on seeded random bytes. The fuzzer makes the
// assertions, and must make sense of any input for this to reach far.

#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud {
namespace {

TEST(ReplayTest, RandomBytes) {
  std::mt19937 random(20260101);
  for (int round = 0; round < 500; ++round) {
    std::vector<uint8_t> input(random() % 1024);
    // Small numbers are the likelier to name something.
    for (uint8_t& byte : input) byte = random() % (random() % 2 ? 4 : 256);
    EXPECT_EQ(LLVMFuzzerTestOneInput(input.data(), input.size()), 0);
  }
}

}  // namespace
}  // namespace npud
