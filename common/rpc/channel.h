// The client's end of gRPC, set up alike for the library and for npuctl.

#ifndef NPUD_COMMON_RPC_CHANNEL_H_
#define NPUD_COMMON_RPC_CHANNEL_H_

#include <grpcpp/channel.h>

#include <memory>

#include "absl/status/status.h"
#include "common/os/unique_fd.h"

namespace npud {

// gRPC aborts or hangs if it lacks descriptors or memory as it starts, so ask
// this before a client's CreateGrpcChannel. Thread-safe.
absl::Status CheckRoomForGrpc();

// A channel over `socket`, which is connected to npud. It never reconnects, and
// gRPC closes the socket when it sees fit. The first call starts gRPC and turns
// Abseil's deadlock detector off for the whole process. Thread-safe.
std::shared_ptr<grpc::Channel> CreateGrpcChannel(UniqueFd socket);

}  // namespace npud

#endif  // NPUD_COMMON_RPC_CHANNEL_H_
