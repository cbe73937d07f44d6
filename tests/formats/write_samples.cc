// Writes one small file of every form into a folder: seeds for the fuzzers, and
// inputs for inspect_test.py.

#include <filesystem>
#include <fstream>
#include <iostream>

#include "common/formats/testing/containers.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_samples FOLDER\n";
    return 2;
  }
  for (const auto& [name, bytes] : npud::formats::SampleFiles()) {
    const std::filesystem::path path = std::filesystem::path(argv[1]) / name;
    if (!(std::ofstream(path) << bytes << std::flush)) {
      std::cerr << "cannot write " << path << "\n";
      return 1;
    }
  }
  return 0;
}
