#ifndef NPUD_DAEMON_SERVER_STATUS_REPORT_H_
#define NPUD_DAEMON_SERVER_STATUS_REPORT_H_

#include <sys/types.h>

#include "absl/time/time.h"
#include "daemon/arbiter/arbiter.h"
#include "proto/status.pb.h"

namespace npud {

// Adds what the core knows, as `viewer` may see it: the budget, the contexts,
// the queue, the reservations and their counters.
void ReportLedger(const Arbiter& arbiter, uid_t viewer, absl::Time now,
                  v1::DaemonStatus& status);

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_STATUS_REPORT_H_
