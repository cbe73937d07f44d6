// The hardware contexts that npud has told this worker to keep.
//
// A kernel that loads a PDI keeps one xrt::run, since the firmware skips a load
// from the address of the last one.

#ifndef NPUD_DAEMON_WORKER_CONTEXTS_H_
#define NPUD_DAEMON_WORKER_CONTEXTS_H_

#include <xrt/experimental/xrt_elf.h>
#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "common/os/lock.h"
#include "daemon/worker/lru_cache.h"
#include "daemon/worker/npu.h"
#include "proto/worker.pb.h"

namespace npud::worker {

struct LoadedKernel {
  xrt::kernel kernel;
  // Set if it loads a PDI. XRT gives each run a copy of that, and firmware
  // skips one at the address that it loaded last, whatever is there now. So
  // such a kernel has this one run for as long as its context lasts.
  xrt::run only_run;
};

// A context and its kernels. The slot is free only when this and every run
// made from it are gone. Kernel() is not thread-safe.
class Context {
 public:
  Context(xrt::hw_context context, bool full_elf)
      : context_(std::move(context)), full_elf_(full_elf) {}

  // `elf` is the step's instruction ELF, if it has one.
  absl::StatusOr<LoadedKernel> Kernel(const wire::Step& step,
                                      std::string_view elf);

  const xrt::hw_context& handle() const { return context_; }
  bool full_elf() const { return full_elf_; }

  // A run has failed in it, so no other may start.
  void Spoil() { spoiled_ = true; }
  bool spoiled() const { return spoiled_; }

 private:
  static constexpr uint64_t kKernelBudget = 16 << 20;

  const xrt::hw_context context_;
  const bool full_elf_;
  std::atomic<bool> spoiled_ = false;
  using Key = std::pair<std::string, uint64_t>;
  LruCache<Key, xrt::kernel> kernels_{kKernelBudget};
  std::map<Key, LoadedKernel> pdi_loaders_;
};

// Find() is thread-safe; the rest is for one thread.
class Contexts {
 public:
  // `free_heap` drops what is only cached in the device's heap.
  Contexts(const Npu& npu, std::function<void()> free_heap)
      : npu_(npu), free_heap_(std::move(free_heap)) {}

  wire::SlotOutcome Prepare(const wire::Prepare& request, int design_fd);
  wire::SlotOutcome Create(uint64_t slot) ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns only when the driver has the slot back.
  void Destroy(uint64_t slot) ABSL_LOCKS_EXCLUDED(mutex_);

  // Null unless it has been created.
  std::shared_ptr<Context> Find(uint64_t slot) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Design {
    // XRT never forgets an xclbin and replaces one of the same UUID, so each
    // gets a device object of its own, which goes with its context.
    xrt::device registry;
    std::variant<xrt::uuid, xrt::elf> source;
  };

  // Can throw what XRT throws.
  xrt::hw_context MakeContext(Design& design);

  const Npu& npu_;
  const std::function<void()> free_heap_;
  std::map<uint64_t, Design> prepared_;
  Mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Context>> live_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_CONTEXTS_H_
