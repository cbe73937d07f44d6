// Replays a command's transfers on the process's real memory.

#ifndef NPUD_TOOLS_NPUSIM_ARRAY_DMA_H_
#define NPUD_TOOLS_NPUSIM_ARRAY_DMA_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "tools/npusim/array/command.h"
#include "tools/npusim/array/tiles.h"

namespace npud::sim {

// Where an address is, up to the end of its page. Null if the device may not
// touch it.
using Translator = std::function<char*(uint64_t address, bool write)>;

struct DmaResult {
  uint64_t strays = 0;   // Transfers that left their window.
  bool faulted = false;  // One of them met a page that it may not touch.
};

// Writes the result of the design's host function, or else a fingerprint of the
// command and of all that it reads. `state` is the tiles' memory.
DmaResult RunDma(const Command& command, const Course& course,
                 std::vector<uint32_t>& state, const Translator& translate);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_ARRAY_DMA_H_
