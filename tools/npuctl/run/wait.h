// The waits of `npuctl run`. One that lasts says why, on standard error.

#ifndef NPUD_TOOLS_NPUCTL_RUN_WAIT_H_
#define NPUD_TOOLS_NPUCTL_RUN_WAIT_H_

#include <chrono>

#include "absl/status/statusor.h"
#include "npud/client.h"

namespace npud::npuctl {

// Client::Connect, which a slow restart can hold up. Once it has said so, it
// gives up at `queue_timeout`, unless that is zero, and leaves a thread behind.
absl::StatusOr<Client> AwaitDaemon(const ClientOptions& options,
                                   std::chrono::milliseconds queue_timeout);

// Returns the outcome of `job`, which is this process's only one.
absl::StatusOr<RunResult> AwaitJob(const Future& job);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_WAIT_H_
