#ifndef NPUD_DAEMON_GATE_ENVIRONMENT_H_
#define NPUD_DAEMON_GATE_ENVIRONMENT_H_

#include "common/loop/event_loop.h"
#include "daemon/device/power_switch.h"
#include "daemon/gate/gate_reports.h"
#include "daemon/gate/journal.h"
#include "daemon/gate/scopes.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// What all bookings share. It outlives them.
struct GateEnvironment {
  EventLoop& loop;
  Arbiter& arbiter;
  Journal journal;
  GateReports reports;
  Scopes scopes;
  PowerSwitch& power;
  // The driver's limit on contexts, or 0 for the budget.
  int device_limit = 0;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_ENVIRONMENT_H_
