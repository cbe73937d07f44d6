#ifndef NPUD_DAEMON_WORKER_PLAN_H_
#define NPUD_DAEMON_WORKER_PLAN_H_

#include <xrt/xrt_bo.h>
#include <xrt/xrt_kernel.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/os/lock.h"
#include "daemon/worker/chain.h"
#include "daemon/worker/contexts.h"
#include "daemon/worker/instruction_cache.h"
#include "daemon/worker/memory.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// A leg of a job, whose kernels and arguments are XRT's objects. It keeps them,
// their memory and their context alive, which an xrt::run does not. Once made,
// it may move to another thread.
class Plan {
 public:
  static absl::StatusOr<std::unique_ptr<Plan>> Make(
      wire::Run request, Contexts& contexts, InstructionCache& instructions,
      Memory& memory);

  // These can throw what XRT throws.

  // A run for each step, which must not outlive this object.
  std::vector<Run> MakeRuns() const;
  void BeforeRun();
  void AfterRun();

  Context& context() const { return *context_; }
  const wire::Run& request() const { return request_; }
  uint64_t slot() const { return request_.slot(); }
  size_t steps() const { return steps_.size(); }
  // Other plans use the same runs, so none may run beside this one.
  bool shares_runs() const;
  // It reads memory as the host would, so earlier runs must have ended.
  bool has_scratchpad() const;
  bool has_unlocked_buffers() const;
  // The NPU works on copies of the client's buffers.
  bool copies() const;
  // Whether either may write memory that the other uses.
  bool ConflictsWith(const Plan& other) const;

 private:
  struct Argument {
    int index = 0;
    std::optional<uint64_t> scalar;
    xrt::bo bo;
  };
  struct Step {
    LoadedKernel loaded;
    std::vector<Argument> arguments;
    // The client's values, if the kernel has a scratchpad. Empty means zeros.
    std::optional<std::string_view> scratchpad;
    std::shared_ptr<const Mapping> scratchpad_memory;
    // Earlier steps' buffers through which the NPU may write those values.
    std::vector<BoundBuffer> sources;
  };

  explicit Plan(wire::Run request) : request_(std::move(request)) {}

  absl::Status AddStep(const wire::Step& request,
                       InstructionCache& instructions, Memory& memory);

  const wire::Run request_;
  std::shared_ptr<Context> context_;
  std::vector<BoundBuffer> buffers_;
  std::vector<Step> steps_;
};

// Has the worker's memory, and makes plans from it. Thread-safe.
class Planner {
 public:
  Planner(const Npu& npu, Contexts& contexts, InstructionCache& instructions)
      : contexts_(contexts), instructions_(instructions), memory_(npu) {}

  absl::StatusOr<std::unique_ptr<Plan>> Make(const wire::Run& request)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // As in Memory.
  void Attach(const wire::Attach& request, int fd) ABSL_LOCKS_EXCLUDED(mutex_);
  void Detach(uint64_t blob) ABSL_LOCKS_EXCLUDED(mutex_);
  std::shared_ptr<const Mapping> Share(uint64_t blob)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Contexts& contexts_;
  InstructionCache& instructions_;
  Mutex mutex_;
  Memory memory_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_PLAN_H_
