// The work that both of the demo's contenders do: run the designs add_K in
// turn, and check what each wrote.

#ifndef NPUD_TOOLS_DEMO_WORKLOAD_H_
#define NPUD_TOOLS_DEMO_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

namespace npud::demo {

inline constexpr size_t kElements = 1024;

// Usage: PROGRAM FOLDER K [FOLDER K]..., where each FOLDER holds add_K. Prints
// "ok" after each right result, and stops at the first failure.
//
// A Contender has the spans input() and output(), and Run(folder), which
// throws. XRT reports errors that way.
template <typename Contender>
int RunWorkload(std::span<char*> words) try {
  Contender contender;
  for (size_t i = 1; i + 1 < words.size(); i += 2) {
    const std::span<int32_t> input = contender.input();
    std::iota(input.begin(), input.end(), static_cast<int32_t>(i * kElements));
    contender.Run(std::filesystem::path(words[i]));
    const int addend = std::stoi(words[i + 1]);
    for (size_t j = 0; j < kElements; ++j) {
      if (contender.output()[j] != input[j] + addend) {
        throw std::runtime_error(std::string("wrong result from ") + words[i]);
      }
    }
    std::cout << "ok\n" << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

}  // namespace npud::demo

#endif  // NPUD_TOOLS_DEMO_WORKLOAD_H_
