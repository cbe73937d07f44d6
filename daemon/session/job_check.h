// From a client's job to a task for a worker, and from its outcome back.

#ifndef NPUD_DAEMON_SESSION_JOB_CHECK_H_
#define NPUD_DAEMON_SESSION_JOB_CHECK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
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

// A job that passed every check, and holds all that it needs.
class Job {
 public:
  static absl::StatusOr<Job> Create(const v1::Job& untrusted,
                                    const Kernels& kernels, Buffers& buffers,
                                    KernelLoader& loader, const Limits& limits);

  // The task, without its tenant or callback. What it may do about a missing
  // context depends on the jobs before it, so ask only when those have ended.
  Task MakeTask() const;

  // Turns the task's outcome into the client's answer, and notes in the job's
  // kernels that they have run.
  absl::StatusOr<v1::JobResult> Conclude(v1::JobResult outcome) const;

  void set_ring(std::shared_ptr<RingPort> ring, bool batching) {
    task_.ring = std::move(ring);
    task_.batching = batching;
  }

  // Names its context within its domain.
  const std::string& key() const { return task_.request.key; }
  const Origin& origin() const { return task_.origin; }
  void set_origin(Origin origin) { task_.origin = std::move(origin); }
  // Null unless its kernels are pinned.
  const Pin* pin() const { return kernels_.front()->pin.get(); }
  int priority() const { return task_.request.priority; }
  absl::Time submitted() const { return task_.submitted; }
  absl::Time deadline() const { return task_.request.deadline; }

 private:
  Job() = default;

  absl::Status AddStep(const v1::Step& untrusted, bool preflight,
                       const Kernels& kernels, KernelLoader& loader,
                       StepBinder& binder);
  absl::Status ChooseContext(const v1::Job& untrusted);
  bool HadContext() const;

  Task task_;
  // Each step's handle.
  std::vector<std::shared_ptr<Kernel>> kernels_;
  std::vector<InlineOutput> outputs_;
  std::vector<std::string> warnings_;
  bool only_if_loaded_ = false;
  bool allow_failure_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_JOB_CHECK_H_
