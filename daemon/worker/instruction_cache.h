#ifndef NPUD_DAEMON_WORKER_INSTRUCTION_CACHE_H_
#define NPUD_DAEMON_WORKER_INSTRUCTION_CACHE_H_

#include <xrt/xrt_bo.h>

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "common/os/lock.h"
#include "daemon/worker/lru_cache.h"
#include "daemon/worker/npu.h"

namespace npud::worker {

// Instruction buffers, in the 64 MiB device heap that all of the worker's
// contexts share. They belong to the device rather than to a context, since a
// buffer built from a context would keep its slot. Thread-safe.
class InstructionCache {
 public:
  explicit InstructionCache(const Npu& npu) : npu_(npu) {}

  absl::StatusOr<xrt::bo> Get(uint64_t blob, std::string_view words,
                              uint32_t bank) ABSL_LOCKS_EXCLUDED(mutex_);
  void Forget(uint64_t blob) ABSL_LOCKS_EXCLUDED(mutex_);
  // For when something else finds the heap full.
  void Clear() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // The other half is for contexts' configuration images and ELF code.
  static constexpr uint64_t kBudget = 32 << 20;

  const Npu& npu_;
  Mutex mutex_;
  LruCache<std::pair<uint64_t, uint32_t>, xrt::bo> cache_
      ABSL_GUARDED_BY(mutex_){kBudget};
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_INSTRUCTION_CACHE_H_
