// What a worker finds out about the device itself, with raw ioctls.

#ifndef NPUD_DAEMON_WORKER_INSPECTION_H_
#define NPUD_DAEMON_WORKER_INSPECTION_H_

#include <cstdint>
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "daemon/worker/npu.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// A probe passes on a full device.
wire::Inspection Inspect(const Npu& npu, const wire::Question& question);

// The pid and handle of each context that the driver lists. This process may
// have another pid there, and each file has its own handles, so others' come
// along.
std::set<std::pair<int64_t, uint32_t>> ListHandles(const Npu& npu);

// Submits a command that the driver accepts and then drops. That is when the
// out-of-tree driver has the firmware create the context. Returns 0 or the
// errno.
int SubmitNothing(const Npu& npu, uint32_t handle);

// Destroys this process's contexts behind XRT's back, which is the only way to
// abort a run. The driver gives each two seconds to finish.
void AbortContexts(const Npu& npu);

// Calls `create`, which returns 0 or the driver's errno, until it succeeds or
// the reason for its failure is known. Returns whether it succeeded. Otherwise
// `outcome` has the refusal, which is NONE if nothing explains the failure.
bool CreateOrExplain(const Npu& npu, absl::FunctionRef<int()> create,
                     wire::SlotOutcome& outcome);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_INSPECTION_H_
