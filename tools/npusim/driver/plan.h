// What the device makes of a submission: how each command goes, and when.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_PLAN_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_PLAN_H_

#include <cstdint>
#include <span>
#include <vector>

#include "tools/npusim/array/command.h"
#include "tools/npusim/array/tiles.h"
#include "tools/npusim/model/contexts.h"
#include "tools/npusim/model/device.h"

namespace npud::sim {

// A context's tiles, as they will be once its jobs so far have run.
struct Outlook {
  Tiles tiles;
  uint32_t epoch = 0;  // The context's, when they were last known.
};

struct Plan {
  Reply reply;
  // Of the commands that start. Only the last may fail or hang.
  std::vector<Course> courses;
  uint64_t sequence = 0;  // On the device, if any starts.
  Outlook outlook;
};

// Queues the commands. With none, the driver has dropped the submission.
Plan Schedule(Device& device, Context& context,
              std::span<const Command> commands, const Outlook& outlook);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_PLAN_H_
