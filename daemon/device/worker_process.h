#ifndef NPUD_DAEMON_DEVICE_WORKER_PROCESS_H_
#define NPUD_DAEMON_DEVICE_WORKER_PROCESS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "common/device/device.h"
#include "common/loop/event_loop.h"
#include "daemon/device/worker.h"

namespace npud::daemon {

// Starts npud's own program as a worker for `device`. Destroying one that may
// have a run gives it the time to abort that.
absl::StatusOr<std::unique_ptr<Worker>> StartWorkerProcess(
    EventLoop& loop, const Device& device);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_WORKER_PROCESS_H_
