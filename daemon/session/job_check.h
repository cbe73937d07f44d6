// From a client's message to a job for the executor, and from its end back.

#ifndef NPUD_DAEMON_SESSION_JOB_CHECK_H_
#define NPUD_DAEMON_SESSION_JOB_CHECK_H_

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/executor/job.h"
#include "daemon/session/buffers.h"
#include "daemon/session/kernel.h"
#include "daemon/session/quotas.h"
#include "daemon/session/step.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

using Kernels = std::unordered_map<uint64_t, std::shared_ptr<Kernel>>;

// What a client is told of a job that ran. The outputs are not yet in `result`,
// since copying them may be slow.
struct JobAnswer {
  v1::JobResult result;
  std::vector<InlineOutput> outputs;
};

// Checks one job, and keeps its kernels until it has ended.
class JobCheck {
 public:
  // `domain` is for kernels that are not pinned.
  JobCheck(const Kernels& kernels, Buffers& buffers, Domain& domain)
      : known_(kernels), buffers_(buffers), domain_(domain) {}

  // Fills in what the job asks for, but its route. `job.submitted` must be set.
  absl::Status Check(const v1::Job& untrusted, KernelLoader& loader,
                     const Limits& limits, Job& job);

  // What must be copied before it starts.
  std::vector<InlineInput> TakeInputs() { return std::move(inputs_); }

  // For Job::on_next.
  void RequireContext(Job& job) const;

  // Notes in the kernels where they have run, and makes the client's answer.
  absl::StatusOr<JobAnswer> Conclude(JobEnd end);

 private:
  // Each step's handle, for one leg.
  using Handles = std::vector<std::shared_ptr<Kernel>>;

  absl::Status AddStep(const v1::Step& untrusted, bool preflight,
                       KernelLoader& loader, StepBinder& binder, Job& job);
  void AddLeg(const Kernel& kernel, Job& job);
  void NoteState(const Handles& kernels, core::SlotId context,
                 JobEnd& end) const;

  const Kernels& known_;
  Buffers& buffers_;
  Domain& domain_;
  std::vector<Handles> handles_;
  std::string configuration_;
  std::vector<InlineInput> inputs_;
  std::vector<InlineOutput> outputs_;
  std::vector<std::string> warnings_;
  bool single_use_ = false;
  bool only_if_loaded_ = false;
  bool allow_failure_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_JOB_CHECK_H_
