// The geometry of one transfer.

#include <algorithm>

#include "common/formats/bytes.h"
#include "common/formats/shim_dma.h"

namespace npud::formats {
namespace {

// Where word `n` of one execution lies. Below 2^54, given the fields' widths.
uint64_t Position(const Geometry& g, uint64_t n) {
  if (g.wrap0 == 0) return n * g.stride0;
  const uint64_t row = n / g.wrap0;
  const uint64_t in_row = n % g.wrap0 * g.stride0;
  if (g.wrap1 == 0) return in_row + row * g.stride1;
  return in_row + row % g.wrap1 * g.stride1 + row / g.wrap1 * g.stride2;
}

// Rows and planes may overlap, so the last word need not be the furthest: the
// end of the last full row or of the last full plane can lie beyond it.
uint64_t FurthestPosition(const Geometry& g) {
  uint64_t furthest = Position(g, g.length - 1);
  for (const uint64_t block : {g.wrap0, g.wrap0 * g.wrap1}) {
    if (block == 0 || g.length < block) continue;
    furthest = std::max(furthest, Position(g, g.length / block * block - 1));
  }
  return furthest;
}

// How many words at a time are sure to be adjacent.
uint64_t AdjacentWords(const Geometry& g) {
  if (g.stride0 != 1) return 1;
  return g.wrap0 == 0 ? g.length : g.wrap0;
}

}  // namespace

uint64_t BufferOffset(const ShimTransfer& transfer) {
  const bool shifted = transfer.buffer >= kBuffersShiftedByFirmware &&
                       transfer.offset >= kHostAddressShift;
  return transfer.offset - (shifted ? kHostAddressShift : 0);
}

uint64_t Extent(const ShimTransfer& transfer) {
  const Geometry& g = transfer.geometry;
  if (g.length == 0) return 0;
  const uint64_t last_iteration =
      std::min(g.iterations, g.iteration + transfer.executions) - 1;
  return kWordBytes *
         (FurthestPosition(g) + last_iteration * g.iteration_stride + 1);
}

void ForEachRun(
    const ShimTransfer& transfer,
    const std::function<bool(uint64_t offset, uint64_t bytes)>& visit) {
  const Geometry& g = transfer.geometry;
  const uint64_t step = AdjacentWords(g);
  uint64_t start = 0;
  uint64_t words = 0;
  for (uint64_t execution = 0; execution < transfer.executions; ++execution) {
    const uint64_t base =
        (g.iteration + execution) % g.iterations * g.iteration_stride;
    for (uint64_t n = 0; n < g.length; n += step) {
      const uint64_t position = base + Position(g, n);
      if (position != start + words) {
        if (words > 0 && !visit(start * kWordBytes, words * kWordBytes)) return;
        start = position;
        words = 0;
      }
      words += std::min(step, g.length - n);
    }
  }
  if (words > 0) visit(start * kWordBytes, words * kWordBytes);
}

}  // namespace npud::formats
