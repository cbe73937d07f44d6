#ifndef NPUD_DAEMON_EXECUTOR_CONTEXT_HOST_H_
#define NPUD_DAEMON_EXECUTOR_CONTEXT_HOST_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/loop/child.h"
#include "common/loop/event_loop.h"
#include "daemon/device/worker.h"
#include "daemon/device/worker_pool.h"
#include "daemon/executor/job.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// A domain's slots and the worker that has their contexts. It carries out the
// core's decisions for slots and answers them. It has a worker only while it
// has a slot.
class ContextHost {
 public:
  // What the domain hears of it.
  class Observer {
   public:
    // The slot is freed. `cause` is why it got no context.
    virtual void OnLoadFailed(core::SlotId slot, const absl::Status& cause) = 0;
    // Time that the worker, or the wait for one, spent on the slot's context.
    virtual void OnLoadTime(core::SlotId slot, absl::Duration time) = 0;
    // A `finished` or `ring_ended`.
    virtual void OnRunMessage(const wire::FromWorker& untrusted) = 0;
    // Whether the worker may have a run on the NPU.
    virtual bool MayBeRunning() const = 0;
    // No slot is of use any more. The worker was loading those in `suspects`.
    virtual void OnWorkerDied(Exit exit,
                              const std::vector<core::SlotId>& suspects) = 0;
    // Follows, at once or later: nothing can write to its buffers any more.
    virtual void OnRunsEnded() = 0;

    virtual void OnEmpty() = 0;

   protected:
    ~Observer() = default;
  };

  ContextHost(EventLoop& loop, const Arbiter& arbiter, WorkerPool& pool,
              Holder& holder, Observer& observer)
      : loop_(loop),
        arbiter_(arbiter),
        pool_(pool),
        holder_(holder),
        observer_(observer) {}

  // The core's decisions of these names. Prepare orders a worker if need be.
  void Prepare(core::SlotId slot, DesignImage design);
  void Create(core::SlotId slot);
  void Evict(core::SlotId slot);
  // Calls back once the slot, which must be here, is free.
  void WhenFreed(core::SlotId slot, std::function<void()> callback);

  // Ends every context and run, by the worker's death. A `reason` is logged.
  void EndWorker(const std::string& reason = "");

  // Not null while a slot has a context.
  Worker* worker() const { return worker_.get(); }
  // A worker has been killed or has died, and OnRunsEnded is yet to come.
  bool dying() const { return dying_ || ending_ != nullptr; }
  bool empty() const {
    return slots_.empty() && worker_ == nullptr && ending_ == nullptr;
  }

 private:
  struct Slot {
    // The answer that the worker owes.
    wire::FromWorker::EventCase awaited = wire::FromWorker::EVENT_NOT_SET;
    DesignImage design;  // Until it is sent.
    absl::Time asked;
    EventLoop::Handle timeout;
    std::vector<std::function<void()>> when_freed;
  };

  void OnDelivery(absl::StatusOr<std::unique_ptr<Worker>> worker);
  void SendPrepare(core::SlotId id);
  void Ask(core::SlotId id, const wire::ToWorker& command,
           wire::FromWorker::EventCase answer);
  void OnMessage(const wire::FromWorker& untrusted);
  void OnExit(Exit exit);
  void Free(core::SlotId id) { Free(id, slots_.extract(id).mapped()); }
  void Free(core::SlotId id, const Slot& slot);
  void FreeEnding();

  EventLoop& loop_;
  const Arbiter& arbiter_;
  WorkerPool& pool_;
  Holder& holder_;
  Observer& observer_;
  std::map<core::SlotId, Slot> slots_;
  WorkerPool::Order order_;
  std::unique_ptr<Worker> worker_;
  bool dying_ = false;
  // A dead worker's slots, and the wait for the driver to let go of them.
  std::map<core::SlotId, Slot> ending_slots_;
  std::shared_ptr<void> ending_;
  EventLoop::Handle retire_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_CONTEXT_HOST_H_
