// What the public types refer to.

#ifndef NPUD_CLIENT_CPP_STATE_H_
#define NPUD_CLIENT_CPP_STATE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/notification.h"
#include "common/os/shared_memory.h"
#include "npud/buffer.h"
#include "npud/job.h"
#include "npud/kernel.h"

namespace npud::client {

class Connection;

// An attached buffer. Connection releases `id` when the last reference goes.
struct Memory {
  std::shared_ptr<Connection> connection;
  uint64_t id = 0;
  Mapping mapping;
};

// A loaded kernel, released likewise.
struct Handle {
  std::shared_ptr<Connection> connection;
  uint64_t id = 0;
  bool pinned = false;
  KernelInfo info;
};

// Instructions that travel with a job.
struct Artifact {
  std::string bytes;
  std::string sha256;
};

struct PendingJob {
  void Finish(absl::StatusOr<RunResult> result) {
    outcome = std::move(result);
    finished.Notify();
  }

  std::weak_ptr<Connection> connection;
  uint64_t tag = 0;
  absl::StatusOr<RunResult> outcome;  // Set once, before `finished`.
  absl::Notification finished;
};

inline absl::Status ClosedError() {
  return absl::UnavailableError(
      "the npud::Client was closed, destroyed or moved from; keep it for as "
      "long as its kernels are used");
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
  static Future FailedFuture(absl::Status error) {
    auto job = std::make_shared<PendingJob>();
    job->Finish(std::move(error));
    return MakeFuture(std::move(job));
  }
};

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_STATE_H_
