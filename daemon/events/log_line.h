#ifndef NPUD_DAEMON_EVENTS_LOG_LINE_H_
#define NPUD_DAEMON_EVENTS_LOG_LINE_H_

#include "daemon/events/event.h"

namespace npud {

// Writes one line to npud's log, with fields for the journal. What comes by the
// hundred in a second of healthy work has the level "debug".
void LogEvent(const Event& event);

}  // namespace npud

#endif  // NPUD_DAEMON_EVENTS_LOG_LINE_H_
