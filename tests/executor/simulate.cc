// Plays seeded histories of the executor: `simulate [SEEDS [FIRST]]`.

#include <spdlog/spdlog.h>

#include <cstdint>
#include <iostream>
#include <random>
#include <string>

#include "absl/strings/numbers.h"
#include "tests/executor/history.h"

int main(int argc, char** argv) {
  uint32_t seeds = 2000;
  uint32_t first = 0;
  if (argc > 3 || (argc > 1 && !absl::SimpleAtoi(argv[1], &seeds)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &first))) {
    std::cerr << "usage: simulate [SEEDS [FIRST]]\n";
    return 2;
  }
  spdlog::set_level(seeds == 1 ? spdlog::level::debug : spdlog::level::off);
  for (uint32_t seed = first; seed - first < seeds; ++seed) {
    std::mt19937 random(seed);
    const std::string broken = npud::daemon::PlayHistory([&](uint32_t choices) {
      return static_cast<uint32_t>(random() % choices);
    });
    if (broken.empty()) continue;
    std::cout << "seed " << seed << " breaks a promise: " << broken << "\n";
    return 1;
  }
  std::cout << seeds << " seeds passed\n";
  return 0;
}
