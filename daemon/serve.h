#ifndef NPUD_DAEMON_SERVE_H_
#define NPUD_DAEMON_SERVE_H_

#include "daemon/config/configuration.h"
#include "daemon/loop/child.h"

namespace npud {

// npud's life: takes the device, serves until it is told to stop or its command
// ends, and lets running work finish. Returns how the process should end.
Exit Serve(Configuration& configuration);

}  // namespace npud

#endif  // NPUD_DAEMON_SERVE_H_
