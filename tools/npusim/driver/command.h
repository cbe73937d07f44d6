// The firmware's reading of a command packet: which design runs, and which
// memory its instructions move.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_COMMAND_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_COMMAND_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/formats/shim_dma.h"
#include "tools/npusim/driver/buffers.h"
#include "tools/npusim/driver/design.h"
#include "tools/npusim/driver/packet.h"
#include "tools/npusim/model/settings.h"

namespace npud::sim {

struct Transfer {
  formats::ShimTransfer shim;
  Window window;  // From the transfer's first byte.

  bool writes() const { return shim.direction == formats::Direction::kWrite; }
  uint64_t bytes() const {
    return uint64_t{4} * shim.geometry.length * shim.executions;
  }
};

struct Command {
  Design design;
  uint64_t digest = 0;  // Of the design and the stream, without addresses.
  std::vector<Transfer> transfers;
  bool fails = false;  // The firmware rejects the instructions.
  bool hangs = false;
};

// `units` are the context's compute units. Returns nothing for a packet that
// the driver would drop without telling anyone.
std::optional<Command> Decode(const Packet& packet, const Identity& identity,
                              std::span<const Design> units,
                              const Buffers& buffers);

// How long the command's transfers take.
Nanos DmaTime(const Command& command, const Settings& settings);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_COMMAND_H_
