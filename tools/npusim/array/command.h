// The firmware's reading of a command: which designs it names, and which memory
// its instructions move.

#ifndef NPUD_TOOLS_NPUSIM_ARRAY_COMMAND_H_
#define NPUD_TOOLS_NPUSIM_ARRAY_COMMAND_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/base/generation.h"
#include "common/formats/shim_dma.h"
#include "tools/npusim/array/design.h"
#include "tools/npusim/array/memory.h"

namespace npud::sim {

// One command, as the driver hands it to the firmware.
struct Order {
  enum class Form { kRaw, kElf, kFullElf };

  Form form = Form::kRaw;
  uint32_t unit = 0;
  // For kRaw: the kernel's arguments, which include the instructions.
  std::string_view arguments;
  // For the other forms, in which XRT has patched the addresses in.
  uint64_t instructions = 0;
  uint32_t instruction_bytes = 0;
};

struct Transfer {
  formats::ShimTransfer shim;
  Window window;  // From the transfer's first byte.

  bool writes() const { return shim.direction == formats::Direction::kWrite; }
  uint64_t bytes() const {
    return uint64_t{4} * shim.geometry.length * shim.executions;
  }
};

struct PdiLoad {
  uint64_t address = 0;
  Design design;
};

struct Command {
  // Its compute unit's. A full ELF has only what it loads.
  std::optional<Design> design;
  std::vector<PdiLoad> loads;
  uint64_t digest = 0;  // Of the unit and the stream, without addresses.
  std::vector<Transfer> transfers;
  bool rejected = false;
  bool endless = false;  // It would move so much that it meets the watchdog.
};

// `units` are the context's compute units.
Command Decode(const Order& order, Generation generation,
               std::span<const Design> units, const Memory& memory);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_ARRAY_COMMAND_H_
