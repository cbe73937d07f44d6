// Translates between the public types and the wire's.

#ifndef NPUD_CLIENT_CPP_MESSAGES_H_
#define NPUD_CLIENT_CPP_MESSAGES_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cpp/state.h"
#include "npud/daemon_status.h"
#include "npud/job.h"
#include "npud/kernel.h"
#include "proto/npud.pb.h"

namespace npud::client {

// All but the artifacts.
v1::KernelSpec ToProto(const KernelOptions& options);

// Refuses kernels and buffers that are not `owner`'s. A step's own instructions
// go by hash where `is_stored` says so, and otherwise whole.
absl::StatusOr<v1::Job> ToProto(
    const Connection& owner, absl::Span<const Step> steps,
    const RunOptions& options,
    absl::FunctionRef<bool(const Artifact&)> is_stored);

KernelInfo FromProto(const v1::LoadKernelResponse& response);
RunResult FromProto(const v1::JobResult& result);
DeviceInfo FromProto(const v1::Device& device);
DaemonStatus FromProto(const v1::DaemonStatus& status);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_MESSAGES_H_
