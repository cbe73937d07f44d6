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
#include "daemon/worker/chain.h"
#include "daemon/worker/contexts.h"
#include "daemon/worker/instruction_cache.h"
#include "daemon/worker/memory.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// A job whose kernels and arguments are XRT's objects. It keeps them and their
// context alive, which an xrt::run does not. Once made, it may move to another
// thread, but its blobs must stay attached.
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
  bool has_unlocked_buffers() const;
  // The NPU works on copies of the client's buffers.
  bool copies() const;

 private:
  struct Argument {
    int index = 0;
    std::optional<uint64_t> scalar;
    xrt::bo bo;
  };
  struct Step {
    LoadedKernel loaded;
    std::vector<Argument> arguments;
  };

  explicit Plan(wire::Run request) : request_(std::move(request)) {}

  absl::Status AddStep(const wire::Step& request,
                       InstructionCache& instructions, Memory& memory);

  const wire::Run request_;
  std::shared_ptr<Context> context_;
  std::vector<BoundBuffer> buffers_;
  std::vector<Step> steps_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_PLAN_H_
