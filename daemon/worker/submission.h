// Starts runs and waits for them, as the NPU shim really behaves: a wait can
// throw while its run goes on, and dropping such a run aborts the process.

#ifndef NPUD_DAEMON_WORKER_SUBMISSION_H_
#define NPUD_DAEMON_WORKER_SUBMISSION_H_

#include <xrt/experimental/xrt_kernel.h>
#include <xrt/xrt_kernel.h>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "proto/worker.pb.h"

namespace npud::worker {

// XRT submits a runlist as chains of this many.
inline constexpr size_t kChainLength = 24;

// One run, or several as one runlist. It can be executed again.
class Submission {
 public:
  explicit Submission(xrt::hw_context context) : context_(std::move(context)) {}

  // Can throw what XRT throws. Nothing reaches the device yet.
  void Set(std::vector<xrt::run> runs);

  // Submits, waits without limit, and fills in the state and its detail. If it
  // sets `stuck`, this object must never be destroyed.
  void Execute(wire::Finished& outcome);

  // How many runs, from the first on, are known to have completed.
  size_t completed() const { return completed_; }
  // Their results are lost after all.
  void Disown() { completed_ = 0; }

 private:
  void Wait(wire::Finished& outcome);

  const xrt::hw_context context_;
  std::vector<xrt::run> runs_;
  // Holds the runs if there are several. Kept, since it caches its packets.
  std::optional<xrt::runlist> list_;
  size_t completed_ = 0;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_SUBMISSION_H_
