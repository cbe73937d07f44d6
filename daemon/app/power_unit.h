// Lets an unprivileged npud have root set the NPU's power mode.
//
// A connection to npud-power.socket starts a root unit. That takes one byte
// from npud, and sets that mode only if root's configuration file allows it.
// daemon/device/power_switch.h has the other end.

#ifndef NPUD_DAEMON_APP_POWER_UNIT_H_
#define NPUD_DAEMON_APP_POWER_UNIT_H_

#include "absl/status/status.h"
#include "daemon/app/options.h"
#include "daemon/device/power_switch.h"

namespace npud::daemon {

// Without a unit, npud starts the helper itself, which serves an npud that is
// root.
PowerSwitch::Options PowerOptionsFor(const Options& options);

// The helper, with the connection as standard input. It returns once that has
// ended, or a signal has come, and the former mode is back.
absl::Status RunPowerHelper(const Options& options);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_POWER_UNIT_H_
