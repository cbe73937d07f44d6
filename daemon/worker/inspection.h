// What a worker finds out about the device itself, with raw ioctls.

#ifndef NPUD_DAEMON_WORKER_INSPECTION_H_
#define NPUD_DAEMON_WORKER_INSPECTION_H_

#include "absl/functional/function_ref.h"
#include "daemon/worker/npu.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// Counts all users' contexts.
wire::Inspection TakeCensus(const Npu& npu);

// Tries to create and destroy an empty context. A full device passes.
wire::Inspection Probe(const Npu& npu);

// Calls `create`, which returns 0 or the driver's errno, until it succeeds or
// the reason for its failure is known. Returns whether it succeeded. Otherwise
// `outcome` has the refusal, which is NONE if nothing explains the failure.
bool CreateOrExplain(const Npu& npu, absl::FunctionRef<int()> create,
                     wire::SlotOutcome& outcome);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_INSPECTION_H_
