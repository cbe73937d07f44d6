#ifndef NPUD_TESTS_SIMULATION_RANDOM_H_
#define NPUD_TESTS_SIMULATION_RANDOM_H_

#include <cstdint>
#include <random>

#include "absl/time/time.h"

namespace npud::simulation {

// Gives the same numbers on every machine, which the standard's distributions
// do not. Draw at most once in a call's arguments, whose order is unspecified.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends are included.
  int Between(int low, int high) {
    return low + static_cast<int>(engine_() % (high - low + 1));
  }
  bool OneIn(int n) { return Between(1, n) == 1; }
  // Whole milliseconds, so that events often coincide.
  absl::Duration UpToMs(int most) {
    return absl::Milliseconds(Between(0, most));
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_RANDOM_H_
