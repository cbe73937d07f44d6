#ifndef NPUD_TOOLS_NPUCTL_RUN_WAIT_H_
#define NPUD_TOOLS_NPUCTL_RUN_WAIT_H_

#include "absl/status/statusor.h"
#include "npud/client.h"

namespace npud::npuctl {

// Returns the outcome of `job`, the only one of `client`. If it is still queued
// after a while, one line on standard error says why.
absl::StatusOr<RunResult> AwaitAloud(const Client& client, const Future& job);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_WAIT_H_
