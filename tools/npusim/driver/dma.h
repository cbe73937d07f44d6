// Replays a command's transfers on the process's real memory.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_DMA_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_DMA_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tools/npusim/driver/command.h"

namespace npud::sim {

struct DmaResult {
  uint64_t strays = 0;   // Transfers that left their buffer.
  bool faulted = false;  // One of them met a page that it may not touch.
};

// Writes the result of the design's host function, or else a fingerprint of the
// command and of all that it reads. A command that hangs writes only the first
// quarter. Stray transfers reach any accessible page outside `off_limits`.
// Needs no lock.
DmaResult RunDma(const Command& command, std::vector<uint32_t>& state,
                 std::span<const std::byte> off_limits);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_DMA_H_
