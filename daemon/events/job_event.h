#ifndef NPUD_DAEMON_EVENTS_JOB_EVENT_H_
#define NPUD_DAEMON_EVENTS_JOB_EVENT_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/events/event_log.h"
#include "proto/npud.pb.h"

namespace npud {

// Records that a job submitted at `start` has just ended. A run that did not
// complete must come as a result, so that its state and timing are kept.
void RecordJob(EventLog& log, const Origin& origin, absl::Time start,
               const absl::StatusOr<v1::JobResult>& result);

}  // namespace npud

#endif  // NPUD_DAEMON_EVENTS_JOB_EVENT_H_
