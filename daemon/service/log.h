#ifndef NPUD_DAEMON_SERVICE_LOG_H_
#define NPUD_DAEMON_SERVICE_LOG_H_

#include "daemon/options.h"

namespace npud {

// Points spdlog at standard error or, if that leads to the journal, at the
// journal itself, which keeps each line's level and LogFields.
void StartLog(const Options& options);

void SetLogLevel(const Options& options);

}  // namespace npud

#endif  // NPUD_DAEMON_SERVICE_LOG_H_
