#ifndef NPUD_DAEMON_APP_SERVE_H_
#define NPUD_DAEMON_APP_SERVE_H_

#include "common/loop/child.h"
#include "daemon/app/configuration.h"

namespace npud::daemon {

// npud's life: takes the device, serves until it is told to stop or its command
// ends, and lets running work finish. Returns how the process should end.
Exit Serve(Configuration& configuration);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_SERVE_H_
