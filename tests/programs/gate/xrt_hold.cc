// An XRT test that holds several contexts at once.
// Usage: xrt_hold DESIGNS GENERATION CONTEXTS HOLD_MS

#include <unistd.h>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "tests/programs/gate/adder.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  std::vector<std::function<void()>> adders(std::stoi(words.at(3)));
  for (int n = 0; auto& adder : adders) {
    adder = npud::LoadAdder(npud::AdderFolder(words[1], words[2], n), n);
    ++n;
  }
  usleep(std::stoi(words.at(4)) * 1000);
  for (const auto& adder : adders) adder();
  std::cout << "PASS!\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
