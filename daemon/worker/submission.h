// Starts runs and waits for them, as the NPU shim really behaves: a wait can
// throw while its run goes on, and dropping such a run aborts the process.

#ifndef NPUD_DAEMON_WORKER_SUBMISSION_H_
#define NPUD_DAEMON_WORKER_SUBMISSION_H_

#include <xrt/experimental/xrt_kernel.h>
#include <xrt/xrt_kernel.h>

#include <optional>
#include <vector>

#include "proto/worker.pb.h"

namespace npud::worker {

// One run, or several as one runlist.
class Submission {
 public:
  // Can throw what XRT throws. Nothing reaches the device yet.
  Submission(const xrt::hw_context& context, std::vector<xrt::run> runs);

  // Submits, waits without limit, and fills in the state and its detail. If it
  // sets `stuck`, this object must never be destroyed.
  void Execute(wire::Finished& outcome);

 private:
  void Wait(wire::Finished& outcome);

  std::vector<xrt::run> runs_;
  std::optional<xrt::runlist> list_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_SUBMISSION_H_
