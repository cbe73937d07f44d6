// The waits of `npuctl run`. One that lasts says why, on standard error.

#ifndef NPUD_TOOLS_NPUCTL_RUN_WAIT_H_
#define NPUD_TOOLS_NPUCTL_RUN_WAIT_H_

#include <chrono>

#include "absl/status/statusor.h"
#include "npud/job.h"

namespace npud::npuctl {

// Waits while npud is stopping, as connecting would, but for no longer than a
// `queue_timeout` other than zero. Returns what is left of that.
absl::StatusOr<std::chrono::milliseconds> AwaitRestart(
    std::chrono::milliseconds queue_timeout);

// Returns the outcome of `job`, which is this process's only one.
absl::StatusOr<RunResult> AwaitJob(const Future& job);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_WAIT_H_
