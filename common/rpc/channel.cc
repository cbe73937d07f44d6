#include "common/rpc/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel_posix.h>

#include <mutex>

#include "absl/synchronization/mutex.h"

namespace npud {

std::shared_ptr<grpc::Channel> CreateGrpcChannel(UniqueFd socket) {
  // Never undone: shutting gRPC down only slows the program's exit.
  static std::once_flag once;
  std::call_once(once, [] {
    // Distributions build Abseil with this on. It takes gRPC's reused mutex
    // addresses for a cycle, and aborts the program after some connections.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc_init();
  });
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetMaxReceiveMessageSize(-1);
  // Answers are small, so measuring bandwidth would only add wake-ups.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // An error's text travels as metadata, and may list many kernels.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  return grpc::CreateCustomInsecureChannelFromFd("npud", socket.Release(),
                                                 arguments);
}

}  // namespace npud
