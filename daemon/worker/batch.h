#ifndef NPUD_DAEMON_WORKER_BATCH_H_
#define NPUD_DAEMON_WORKER_BATCH_H_

#include <xrt/xrt_kernel.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/worker/plan.h"
#include "daemon/worker/submission.h"

namespace npud::worker {

// A job that a ring repeats.
struct Route {
  std::unique_ptr<Plan> plan;
  // Reused. A batch needs one set for each time that it has this job.
  std::vector<std::vector<Run>> run_sets;
  // What it last took on the NPU.
  std::optional<uint64_t> npu_ns;
};

// Consecutive entries of a ring as one chain, since a further run in a
// runlist costs a fraction of a dispatch. A batch is short, so that neither a
// revocation nor a result waits long for it.
class Batch {
 public:
  explicit Batch(const xrt::hw_context& context) : submission_(context) {}

  // Takes the first of `entries`, and as many more as suit. Can throw what XRT
  // throws. The routes must outlive this object.
  void Fill(std::span<Route* const> entries);

  // After a run: notes how long it took, says in `outcome` what failed and what
  // did not start, and returns how many entries completed.
  size_t Conclude(wire::Finished& outcome);

  size_t size() const { return entries_.size(); }
  // Each plan once.
  std::span<Plan* const> plans() const { return plans_; }
  Submission& submission() { return submission_; }

 private:
  std::vector<Route*> entries_;
  std::vector<Plan*> plans_;
  Submission submission_;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_BATCH_H_
