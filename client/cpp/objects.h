// What kernels and buffers refer to. It is all that a new npud needs to be told
// after a restart. An epoch counts the npuds that a client has reached, from 1.

#ifndef NPUD_CLIENT_CPP_OBJECTS_H_
#define NPUD_CLIENT_CPP_OBJECTS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "client/cpp/kept_fd.h"
#include "common/os/shared_memory.h"
#include "common/os/unique_fd.h"
#include "npud/buffer.h"
#include "npud/job.h"
#include "npud/kernel.h"

namespace npud::client {

class Connection;

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// A design or an instruction file.
struct Artifact {
  std::string bytes;
  std::string sha256;
};

// An allocation. Connection releases it when the last reference goes.
struct Memory {
  std::shared_ptr<Connection> connection;
  uint64_t serial = 0;  // Unique among the connection's buffers and kernels.
  Mapping mapping;
  std::optional<KeptFd> memfd;  // For the next npud. Set once it is mapped.
};

// The epoch in which something last had a context, or 0.
using ContextEpoch = std::atomic<uint64_t>;

// A loaded kernel, released likewise.
struct Handle {
  std::shared_ptr<Connection> connection;
  uint64_t serial = 0;
  std::shared_ptr<const Artifact> design;
  std::shared_ptr<const Artifact> instructions;  // May be null.
  KernelOptions options;
  KernelInfo info;
  mutable ContextEpoch ran = 0;
  // Shared by the pinned kernels of one design, and otherwise null.
  std::shared_ptr<ContextEpoch> pin;
  // The JobRouter's: the context and the TileWatch's stretch of its latest run.
  mutable uint64_t context = 0;
  mutable uint64_t stretch = 0;
};

// Whether a context that `had` notes went with an earlier npud.
inline bool WasLost(const ContextEpoch& had, uint64_t epoch) {
  const uint64_t last = had;
  return last != 0 && last != epoch;
}

inline absl::Status ClosedError() {
  return absl::UnavailableError(
      "the client was closed or is gone; keep it open for as long as its "
      "kernels are used");
}

// The library's way into the public types.
struct Private {
  static const Memory* MemoryOf(const Buffer& buffer) {
    return buffer.memory_.get();
  }
  static const Handle* HandleOf(const Kernel& kernel) {
    return kernel.handle_.get();
  }
  static const Artifact* InstructionsOf(const Kernel& kernel) {
    return kernel.instructions_.get();
  }

  static Buffer MakeBuffer(std::shared_ptr<const Memory> memory) {
    Buffer buffer;
    buffer.data_ = memory->mapping.bytes().data();
    buffer.size_ = memory->mapping.bytes().size();
    buffer.memory_ = std::move(memory);
    return buffer;
  }
  static Kernel MakeKernel(std::shared_ptr<const Handle> handle) {
    Kernel kernel;
    kernel.handle_ = std::move(handle);
    return kernel;
  }
  static Future MakeFuture(std::shared_ptr<PendingJob> job) {
    Future future;
    future.job_ = std::move(job);
    return future;
  }
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_OBJECTS_H_
