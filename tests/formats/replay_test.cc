// Runs a fuzzer without libFuzzer: on its seeds, and on seeded mutations of
// them. The fuzzer makes the assertions.

#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "common/formats/testing/containers.h"
#include "common/os/file.h"
#include "gtest/gtest.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::formats {
namespace {

// An exact copy on the heap, so that a sanitizer sees a read past its end.
int Feed(const std::string& bytes) {
  const std::vector<uint8_t> input(bytes.begin(), bytes.end());
  return LLVMFuzzerTestOneInput(input.data(), input.size());
}

std::string Mutate(std::string bytes, std::mt19937& random) {
  constexpr uint32_t kEdges[] = {0, 1, 4, 0x7FFFFFFF, 0x80000000, UINT32_MAX};
  for (uint32_t changes = 1 + random() % 3; changes > 0; --changes) {
    const size_t at = random() % bytes.size();
    const uint32_t word = kEdges[random() % std::size(kEdges)];
    if (random() % 2 == 0) {
      bytes[at] = static_cast<char>(random());
    } else {
      bytes.replace(at / 4 * 4, 4, reinterpret_cast<const char*>(&word), 4);
    }
  }
  if (random() % 8 == 0) bytes.resize(random() % bytes.size());
  return bytes;
}

TEST(ReplayTest, SeedsAndTheirMutations) {
  std::map<std::string, std::string> seeds = SampleFiles();
  const size_t samples = seeds.size();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           "deploy/root/share/npud/designs")) {
    if (entry.is_regular_file()) {
      seeds[entry.path()] = ReadFile(entry.path(), 1 << 24).value();
    }
  }
  ASSERT_GT(seeds.size(), samples) << "the project's designs are missing";

  std::mt19937 random(20260101);
  for (const auto& [name, seed] : seeds) {
    EXPECT_EQ(Feed(seed), 0) << name;
    for (int round = 0; round < 500; ++round) Feed(Mutate(seed, random));
  }
}

}  // namespace
}  // namespace npud::formats
