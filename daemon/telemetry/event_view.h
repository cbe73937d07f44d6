// Events as clients get them, and what each client may see of them.

#ifndef NPUD_DAEMON_TELEMETRY_EVENT_VIEW_H_
#define NPUD_DAEMON_TELEMETRY_EVENT_VIEW_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "daemon/telemetry/event.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

// What a message says beyond its Event.
struct EventStamp {
  uint64_t npud_start = 0;
  bool simulated = false;
  // Added to a time of the event loop's, it gives the time of day.
  absl::Duration to_wall_time;
};

// Refuses filters that no event could match.
absl::Status CheckFilters(const v1::ReadEventsRequest& untrusted);

// Whether it passes the request's filters. Another user's failure does not pass
// for one, since that would give its outcome away.
bool Matches(const Event& event, const EventStamp& stamp,
             const v1::ReadEventsRequest& request, const Viewer& viewer);

// With every field, so it must go through Redact before a client gets it.
v1::Event ToMessage(const Event& event, const EventStamp& stamp);

// Clears what `viewer` may not see.
void Redact(const Viewer& viewer, v1::Event& event);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_EVENT_VIEW_H_
