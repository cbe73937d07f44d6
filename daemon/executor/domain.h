#ifndef NPUD_DAEMON_EXECUTOR_DOMAIN_H_
#define NPUD_DAEMON_EXECUTOR_DOMAIN_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/executor/active_run.h"
#include "daemon/executor/context_host.h"
#include "daemon/executor/job.h"
#include "daemon/executor/open_ring.h"

namespace npud::daemon {

// Those who may share contexts and an address space. It takes each of their
// jobs from kWaiting to kEnded (job.h): it gets the lease, and hands leased
// jobs to its worker one at a time, grouped by context. Its rings run beside
// them.
//
// Events only change a job's state. Advance() then does what has become due.
//
// A domain runs in one context at a time, since concurrent contexts have given
// wrong output on npu1. A switch costs up to 50 dispatches, so work for the
// current context may pass other work for 5 ms. If a job does not fit the
// device's heap, the worker drops what its routes have there, and if need be
// the rings are closed and the job is tried again.
class Domain : private ContextHost::Observer {
 public:
  // `on_empty` is called whenever it may have become empty.
  Domain(const ExecutorEnvironment& environment, Owner owner,
         std::function<void()> on_empty);
  virtual ~Domain() = default;

  // Runs the job's present leg. Its `on_end` is called later. A job that is
  // started from there keeps the lease of the one that ended, if that fits and
  // nobody wants it back.
  void Start(const std::shared_ptr<Job>& job);

  // Returns a job to kQueued, unless the worker has it.
  bool Recall(Job& job);

  // The client of a job that the worker has is gone.
  void Abandon(Job& job);

  // The context with this key, if there is one that takes jobs.
  std::optional<core::SlotId> Find(const std::string& key) const {
    return holder_.Find(key);
  }

  // Has the context destroyed once it is idle. Reports whether there was one.
  void Evict(const std::string& key, std::function<void(bool)> done);

  // Ends all contexts and runs at once, for when nobody is left to use them.
  void Close() { host_.EndWorker(); }

  // It has no job, slot or worker.
  bool empty() const {
    return jobs_.empty() && spares_.empty() && host_.empty();
  }

 private:
  // The job that the worker has.
  struct Sent {
    Job& job;
    absl::Time at;
    ActiveRun run;
    TileState::Use tiles;
    std::shared_ptr<const wire::Claim> claim;
    EventLoop::Handle timeout;
  };
  // The lease of a job that has ended.
  struct Spare {
    Job::Lease lease;
    core::TenantId tenant;
  };
  using Rings = std::map<uint64_t, std::unique_ptr<OpenRing>>;

  // From the core.
  void OnDecision(const core::Decision& decision);

  // From the worker.
  void OnLoadFailed(core::SlotId slot, const absl::Status& cause) override;
  void OnLoadTime(core::SlotId slot, absl::Duration time) override;
  void OnRunMessage(const wire::FromWorker& untrusted) override;
  void OnFinished(const wire::Finished& untrusted);
  void OnRingEnded(const wire::RingEnded& untrusted);
  void OnWorkerDied(Exit exit,
                    const std::vector<core::SlotId>& suspects) override;
  void OnRunsEnded() override;
  void OnEmpty() override { on_empty_(); }
  bool MayBeRunning() const override { return sent_ || !rings_.empty(); }

  void AdvanceSoon();
  void Advance();
  void ReleaseSpares();
  // Takes the sent job to kRunning, if the worker has claimed it.
  void NoteClaim();
  void WatchSent();
  // Returns whether some are left, in which case nothing new may start.
  bool EndExpendableRuns();
  void OnExpendable();
  Job& TakeReady();

  // Closes the rings that stand in the job's way, and says whether there are
  // any.
  bool CloseRingsFor(const Job& job);

  // Each takes a job to another state.
  void Wait(Job& job);
  void MakeReady(Job& job);
  void Send(Job& job);
  void RejectOrRetry(Job& job, const absl::Status& cause);
  void Conclude(const wire::Finished& untrusted);
  void End(Job& job, JobEnd end);

  void AddRoute(Job& job, JobEnd& end);
  void EndRing(Rings::iterator ring, const wire::RingEnded& untrusted);
  void Discard(core::SlotId slot);
  void DiscardIfSingleUse(const Job& job);
  void DropLease(Job& job);
  // Null if no job's lease matches.
  Job* FindJob(absl::FunctionRef<bool(const Job::Lease&)> matches) const;

  const ExecutorEnvironment& environment_;
  Arbiter& arbiter_;
  const std::function<void()> on_empty_;
  Holder holder_;
  ContextHost host_;

  std::map<JobId, std::shared_ptr<Job>> jobs_;
  std::deque<Job*> ready_;
  std::unique_ptr<Sent> sent_;
  // Until the next Advance(), so that they can be taken over.
  std::vector<Spare> spares_;
  Rings rings_;
  // Jobs that were refused beside rings. No ring opens while there is one.
  std::set<JobId> retried_;
  std::set<JobId> yielding_;
  bool has_expendable_ = false;
  // The context of the latest run, which goes first until this time.
  core::SlotId favoured_{};
  absl::Time favoured_until_;
  EventLoop::Handle advance_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_DOMAIN_H_
