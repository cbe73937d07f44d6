// The faults that a test asks for, and what the firmware counts. The guest
// reads and writes them in PCI configuration space, at kControlsOffset. They
// have the names and meanings of npusim's; tests/driver/module.py lists them in
// this order.

#ifndef NPUD_TOOLS_FIRMWARE_CONTROLS_H_
#define NPUD_TOOLS_FIRMWARE_CONTROLS_H_

#include <cstdint>

namespace npud::firmware {

inline constexpr uint32_t kControlsOffset = 0xf00;

struct Controls {
  // Each run that is struck takes one off.
  uint32_t late_runs, hanging_runs, failing_runs;
  uint32_t late_ms;
  // No management message is answered until the firmware is started again.
  uint32_t silent;

  uint32_t runs, contexts_created, contexts_live, contexts_peak;
  uint32_t creations_refused, suspends;
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_CONTROLS_H_
