// simulate COUNT [FIRST]   runs COUNT seeds, from FIRST or 0
// simulate --replay SEED   prints every step of one

#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "tests/simulation/simulation.h"

namespace npud::simulation {
namespace {

constexpr uint64_t kShownOfEachKind = 5;

int Replay(uint64_t seed) {
  std::string trace;
  const bool kept = Simulate(seed, &trace).empty();
  std::fputs(trace.c_str(), stdout);
  return kept ? 0 : 1;
}

int Sweep(uint64_t count, uint64_t first) {
  std::map<std::string, uint64_t> kinds;
  uint64_t failed = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string failure = Simulate(first + i);
    if (failure.empty()) continue;
    ++failed;
    if (++kinds[failure] > kShownOfEachKind) continue;
    std::printf("seed %" PRIu64 ": %s\n", first + i, failure.c_str());
    std::fflush(stdout);
  }
  std::printf("%" PRIu64 " of %" PRIu64 " seeds failed, in %.1f s of CPU\n",
              failed, count,
              static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace npud::simulation

int main(int argc, char** argv) {
  uint64_t count = 0;
  uint64_t seed = 0;
  if (argc == 2 || (argc == 3 && absl::SimpleAtoi(argv[2], &seed))) {
    if (argc == 3 && std::string_view(argv[1]) == "--replay") {
      return npud::simulation::Replay(seed);
    }
    if (absl::SimpleAtoi(argv[1], &count)) {
      return npud::simulation::Sweep(count, seed);
    }
  }
  std::fputs("usage: simulate COUNT [FIRST_SEED] | simulate --replay SEED\n",
             stderr);
  return 2;
}
