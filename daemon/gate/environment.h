#ifndef NPUD_DAEMON_GATE_ENVIRONMENT_H_
#define NPUD_DAEMON_GATE_ENVIRONMENT_H_

#include "daemon/arbiter/arbiter.h"
#include "daemon/gate/complaints.h"
#include "daemon/gate/journal.h"
#include "daemon/loop/event_loop.h"

namespace npud::gate {

// What all claims share. It outlives them.
struct Environment {
  EventLoop& loop;
  Arbiter& arbiter;
  Journal journal;
  Complaints complaints{loop, arbiter};
  // The driver's limit on contexts, or 0 for the budget.
  int device_limit = 0;
};

}  // namespace npud::gate

#endif  // NPUD_DAEMON_GATE_ENVIRONMENT_H_
