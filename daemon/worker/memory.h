// The memfds that npud has attached to this worker, as XRT sees them.
//
// They are locked in memory, since the kernel may otherwise unmap them under a
// run.

#ifndef NPUD_DAEMON_WORKER_MEMORY_H_
#define NPUD_DAEMON_WORKER_MEMORY_H_

#include <xrt/xrt_bo.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/os/shared_memory.h"
#include "daemon/worker/npu.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// A buffer argument of one run. The NPU is not cache coherent, so outputs too
// are flushed before the run, or stale lines would later overwrite the result.
// Both methods can throw what XRT throws.
struct BoundBuffer {
  void BeforeRun();
  void AfterRun();

  const wire::Binding::Buffer* request;
  // Keeps the memory mapped, even past its Detach.
  std::shared_ptr<const void> blob;
  xrt::bo bo;
  // The client's bytes, if `bo` is only a copy of them.
  std::byte* original = nullptr;
  bool unlocked = false;  // Its pages should be locked, and are not.
};

// Not thread-safe.
class Memory {
 public:
  explicit Memory(const Npu& npu) : npu_(npu) {}

  // A failure is reported by the first use.
  void Attach(const wire::Attach& request, int fd);
  void Detach(uint64_t blob) { blobs_.erase(blob); }

  absl::StatusOr<std::string_view> View(uint64_t blob) const;
  // Null if it could not be mapped.
  std::shared_ptr<const Mapping> Share(uint64_t blob) const;

  // Wraps the blob on its first use. `bank` must be the argument's, or XRT runs
  // on a hidden copy.
  absl::StatusOr<BoundBuffer> Bind(const wire::Binding::Buffer& request,
                                   uint32_t bank);

 private:
  struct Blob {
    absl::StatusOr<Mapping> mapping;
    bool locked = false;
    // By bank. Declared last, since they must go before the mapping does.
    std::map<uint32_t, xrt::bo> wrapped;
  };

  absl::StatusOr<std::shared_ptr<Blob>> Find(uint64_t blob) const;

  const Npu& npu_;
  std::map<uint64_t, std::shared_ptr<Blob>> blobs_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_MEMORY_H_
