// The two stream walkers, and each transfer's extent against its own runs.

#include <algorithm>

#include "common/formats/shim_dma.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::formats {
namespace {

// `budget` bounds the words that one input may have enumerated.
void CheckTransfer(const ShimTransfer& transfer, uint64_t& budget) {
  const uint64_t extent = Extent(transfer);
  const uint64_t words =
      uint64_t{transfer.geometry.length} * transfer.executions;
  if (words > budget) return;
  budget -= words;
  uint64_t moved = 0;
  uint64_t furthest = 0;
  ForEachRun(transfer, [&](uint64_t offset, uint64_t bytes) {
    moved += bytes;
    furthest = std::max(furthest, offset + bytes);
    return true;
  });
  Require(moved == 4 * words, "the runs hold every word");
  Require(furthest == extent, "the extent is where the furthest run ends");
}

}  // namespace
}  // namespace npud::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using npud::formats::WalkResult;
  uint64_t budget = 4096;
  for (const auto walk :
       {npud::formats::WalkTransaction, npud::formats::WalkSequence}) {
    const WalkResult result =
        walk({reinterpret_cast<const char*>(data), size},
             [&budget](const auto& transfer) {
               npud::formats::CheckTransfer(transfer, budget);
             });
    npud::Require(
        result.detail.empty() == (result.end == WalkResult::End::kComplete),
        "a walk that stops early says why");
  }
  // The stream's own bytes serve as its scratchpad's values.
  const std::string_view stream(reinterpret_cast<const char*>(data), size);
  npud::formats::WalkWithScratchpad(
      stream, [&](uint64_t, uint32_t bytes) { return stream.substr(0, bytes); },
      [&budget](const auto& transfer) {
        npud::formats::CheckTransfer(transfer, budget);
      });
  return 0;
}
