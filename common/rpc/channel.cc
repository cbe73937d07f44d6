#include "common/rpc/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel_posix.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "common/os/errors.h"

namespace npud {

absl::Status CheckRoomForGrpc() {
  if (grpc_is_initialized() != 0) return absl::OkStatus();
  // Twice what it takes, since other threads may open files meanwhile.
  std::array<UniqueFd, 8> descriptors;
  for (UniqueFd& fd : descriptors) {
    fd.Reset(eventfd(0, EFD_CLOEXEC));
    if (!fd.valid()) return ErrnoError(errno, "cannot start gRPC");
  }
  pthread_attr_t defaults;
  size_t stack = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack);
  pthread_attr_destroy(&defaults);
  // Its pool has a thread for each processor, and there are a few more.
  const size_t size =
      stack * (std::min(std::thread::hardware_concurrency(), 32U) + 6);
  void* const room =
      mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return ErrnoError(errno, "cannot start gRPC");
  munmap(room, size);
  return absl::OkStatus();
}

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
