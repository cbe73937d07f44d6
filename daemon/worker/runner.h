#ifndef NPUD_DAEMON_WORKER_RUNNER_H_
#define NPUD_DAEMON_WORKER_RUNNER_H_

#include <xrt/xrt_kernel.h>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/worker/contexts.h"
#include "daemon/worker/instruction_cache.h"
#include "daemon/worker/memory.h"
#include "daemon/worker/submission.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// Carries out runs, one at a time.
class Runner {
 public:
  using Reporter = std::function<void(const wire::FromWorker&)>;

  Runner(Contexts& contexts, InstructionCache& instructions, Memory& memory,
         Reporter report)
      : contexts_(contexts),
        instructions_(instructions),
        memory_(memory),
        report_(std::move(report)) {}

  // Reports `claimed` and `finished`, by which time it holds nothing of the
  // context. After a stuck run it never returns, and npud kills the worker.
  void Run(const wire::Run& request);

 private:
  // A run does not keep its arguments alive, so this does.
  struct Loaded {
    std::vector<xrt::bo> instructions;
    std::vector<BoundBuffer> buffers;
    std::unique_ptr<Submission> submission;
  };

  absl::Status Execute(const wire::Run& request, wire::Finished& outcome);
  // These can throw what XRT throws.
  absl::Status Load(const wire::Run& request, Loaded& loaded);
  absl::StatusOr<xrt::run> LoadStep(Context& context, const wire::Step& step,
                                    Loaded& loaded);

  Contexts& contexts_;
  InstructionCache& instructions_;
  Memory& memory_;
  const Reporter report_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_RUNNER_H_
