#ifndef NPUD_DAEMON_WORKER_SANDBOX_H_
#define NPUD_DAEMON_WORKER_SANDBOX_H_

#include "absl/status/status.h"

namespace npud::worker {

// Confines every thread of this process for good: it can use the descriptors
// that it has, drive the device on `device_fd`, and start threads. It cannot
// open files or sockets, run programs, or reach another process. A denied call
// fails with EPERM, since XRT tries some that it can do without.
absl::Status EnterSandbox(int device_fd);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_SANDBOX_H_
