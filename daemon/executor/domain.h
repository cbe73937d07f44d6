#ifndef NPUD_DAEMON_EXECUTOR_DOMAIN_H_
#define NPUD_DAEMON_EXECUTOR_DOMAIN_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/executor/context_host.h"
#include "daemon/executor/active_run.h"
#include "daemon/executor/rings.h"
#include "daemon/executor/job.h"
#include "common/loop/event_loop.h"
#include "daemon/device/worker_pool.h"

namespace npud::daemon {

// Those who may share contexts and an address space. It gets a lease for each
// task, and hands leased tasks to its worker one at a time, grouped by context.
// Its rings run beside them.
//
// A task that the worker claimed is never sent again. If the worker dies
// earlier, the task queues anew, unless it seems to be the cause. A task ends
// only when nothing can write to its buffers, which may be after that death.
class Domain : private ContextHost::Observer {
 public:
  using TaskId = uint64_t;

  // `on_empty` is called whenever it may have become empty, and may destroy it.
  Domain(EventLoop& loop, Arbiter& arbiter, WorkerPool& pool, Owner owner,
         std::function<void()> on_empty);
  virtual ~Domain() = default;

  // `task.done` is called later, and may call Start. A task so started keeps
  // the lease of the one that ended, if it fits and nobody wants it back.
  TaskId Start(Task task);
  // Forgets a task without calling `done`, unless the worker has it already.
  bool Cancel(TaskId id);
  // For a task that Cancel refused. If it turns out that the worker did not
  // claim it, it ends with `cause` instead of being sent again.
  void Abandon(TaskId id, const absl::Status& cause) {
    entries_.at(id).abandoned = cause;
  }

  // What a task ends with that has waited for all of `timeout`.
  absl::Status DeadlineError(absl::Duration timeout) const {
    return QueueDeadlineError(timeout, arbiter_);
  }

  bool HasContext(const std::string& key) const;
  // Has the context destroyed once it is idle. Reports whether there was one.
  void Evict(const std::string& key, std::function<void(bool)> done);
  // Ends all contexts and runs at once, for when nobody is left to use them.
  void Close() {
    closed_ = true;
    host_.EndWorker();
  }

  // It has no task, slot or worker.
  bool empty() const { return entries_.empty() && host_.empty(); }

 private:
  struct Lease {
    core::TicketId ticket{};
    // From the slot's grant on, or for a resident context the lease's.
    std::optional<core::SlotId> slot;
    bool granted = false;
    bool revoked = false;
  };

  struct Entry {
    Task task;
    Lease lease;
    bool created_context = false;
    absl::Duration load_time;
    int restarts = 0;
    absl::Status abandoned;
    EventLoop::Handle timer;
  };

  // The task that the worker has.
  struct Running {
    TaskId id = 0;
    absl::Time sent;
    bool claimed = false;
    Solitude solitude;
    std::unique_ptr<TileState::Use> tiles;
    // Its outcome, if it ends with the worker.
    std::optional<wire::Finished> verdict;
    bool overran = false;  // That is for its own run timeout.
  };

  void OnDecision(const core::Decision& decision);
  void OnLoadFailed(core::SlotId slot, const absl::Status& cause) override;
  void OnLoadTime(core::SlotId slot, absl::Duration time) override;
  void OnRunMessage(const wire::FromWorker& untrusted) override;
  void OnWorkerDied(Exit exit,
                    const std::vector<core::SlotId>& suspects) override;
  bool MayBeRunning() const override { return running_ || !rings_.empty(); }
  void OnRunsEnded() override;
  void OnSuspicion(const std::string& symptom) override;
  void OnEmpty() override { on_empty_(); }

  // The task whose lease matches, or 0.
  TaskId FindTask(absl::FunctionRef<bool(const Lease&)> matches) const;
  void MakeReady(TaskId id);
  TaskId TakeReady();
  void Dispatch();
  void Requeue(TaskId id);
  void Defer(TaskId id);
  void Discard(core::SlotId slot);
  void EndByKilling(wire::Finished verdict);
  void Complete(const wire::Finished& untrusted);
  void ReportEvidence(const Running& run, const v1::JobResult& result);
  void Finish(TaskId id, absl::StatusOr<v1::JobResult> result);

  EventLoop& loop_;
  Arbiter& arbiter_;
  const std::function<void()> on_empty_;
  Holder holder_;
  ContextHost host_;
  Rings rings_;
  TaskId next_id_ = 1;
  std::map<TaskId, Entry> entries_;
  std::deque<TaskId> ready_;
  std::optional<Running> running_;
  // The context of the latest run, which goes first until this time.
  core::SlotId favoured_{};
  absl::Time favoured_until_;
  // While `done` runs, the task that ended, whose lease can be taken over.
  Entry* ended_ = nullptr;
  bool closed_ = false;
  EventLoop::Handle check_empty_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_DOMAIN_H_
