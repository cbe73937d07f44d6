// Runs jobs through npud's client while it holds a context of its own.
// Usage: xrt_and_client DESIGNS GENERATION

#include <npud/npud.h>

#include <iostream>
#include <string>
#include <vector>

#include "tests/programs/gate/adder.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const auto folder = [&](int n) {
    return npud::AdderFolder(words.at(1), words.at(2), n);
  };
  const npud::Client client = npud::Client::Connect().value();
  npud::Buffer in = client.Allocate<int>(npud::kAdderElements).value();
  npud::Buffer out = client.Allocate<int>(npud::kAdderElements).value();
  for (int n = 1; n < 4; ++n) {
    const auto direct = npud::LoadAdder(folder(n), n);
    client.Load(folder(n)).value().Run({in, out}).value();
    if (out.span<int>()[0] != n) return 1;
    direct();
  }
  std::cout << "PASS!\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
