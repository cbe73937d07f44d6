// Translates between the public types and the wire's.

#ifndef NPUD_CLIENT_CPP_MESSAGES_H_
#define NPUD_CLIENT_CPP_MESSAGES_H_

#include "client/cpp/pending_job.h"
#include "npud/daemon_status.h"
#include "npud/job.h"
#include "npud/kernel.h"
#include "proto/npud.pb.h"

namespace npud::client {

// All but the artifacts.
v1::KernelSpec ToProto(const KernelOptions& options);

KernelInfo FromProto(const v1::LoadKernelResponse& response);
RunResult FromProto(const v1::JobResult& result);
Placement PlacementOf(const v1::JobResult& result);
RingEnd FromProto(const v1::RingClosed& closed);
DeviceInfo FromProto(const v1::Device& device);
DaemonStatus FromProto(const v1::DaemonStatus& status);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_MESSAGES_H_
