#ifndef NPUD_DAEMON_APP_REFUSAL_H_
#define NPUD_DAEMON_APP_REFUSAL_H_

#include "absl/status/status.h"

namespace npud::daemon {

// What clients are told by an npud that cannot start because of `cause`:
// kInternal if the device is at fault, and otherwise kUnavailable.
absl::Status CannotStartError(const absl::Status& cause);

// The last act of such an npud. Under socket activation, it gives every client
// that error for a few seconds, unless a signal ends the process; otherwise it
// does nothing.
//
// Left unanswered, one waiting client would have systemd start npud over and
// over, until the start limit closed the sockets for good. This way the limit
// is never reached, and a mended npud starts for the next client.
void RefuseClients(const absl::Status& cause);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_REFUSAL_H_
