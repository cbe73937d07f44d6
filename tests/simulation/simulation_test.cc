#include "tests/simulation/simulation.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

namespace npud::simulation {
namespace {

constexpr uint64_t kSeeds = 1000;

TEST(Simulation, KeepsThePromises) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    EXPECT_EQ(Simulate(seed), "") << "see `simulate --replay " << seed << "`";
  }
}

TEST(Simulation, ReplaysExactly) {
  std::string previous;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::string first, second;
    Simulate(seed, &first);
    Simulate(seed, &second);
    ASSERT_EQ(first, second);
    ASSERT_NE(first, previous);
    previous = first;
  }
}

TEST(Simulation, ReachesEverySituation) {
  std::string all;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) Simulate(seed, &all);
  for (const char* text :
       {"on npu1",         "on npu2",         "<- revoke",
        "<- evict",        "<- turn expired", "<- reserved",
        " exclusive",      "(deadline)",      "(stalled)",
        "(over budget)",   "(too many pins)", "(not loaded)",
        "(sick)",          ": full",          ": columns",
        "withheld",        "is killed",       "loses its worker",
        "in mid-creation", "recovery",        "drained",
        "reload",          "is stopped",      "keeps s"}) {
    EXPECT_NE(all.find(text), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace npud::simulation
