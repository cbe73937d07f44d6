#ifndef NPUD_DAEMON_EXECUTOR_RINGS_H_
#define NPUD_DAEMON_EXECUTOR_RINGS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "daemon/scheduler/arbiter.h"
#include "daemon/executor/context_host.h"
#include "daemon/executor/job.h"
#include "daemon/executor/ring_watch.h"
#include "common/loop/event_loop.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// A domain's open rings. To the core, each is one long lease: it is taken over
// from the task that opened the ring, and released when the worker has let go.
class Rings {
 public:
  // `on_failure` hears of a context in which a ring's run failed.
  Rings(EventLoop& loop, Arbiter& arbiter, Holder& holder, ContextHost& host,
        std::function<void(core::SlotId)> on_failure)
      : loop_(loop),
        arbiter_(arbiter),
        holder_(holder),
        host_(host),
        on_failure_(std::move(on_failure)) {}
  ~Rings();

  // Makes a task that has just completed repeatable through `task.ring`, and
  // returns its route, or 0 to decline. Route 1 takes the lease of `ticket`.
  uint32_t AddRoute(const Task& task, core::TicketId ticket, core::SlotId slot,
                    bool state_kept);

  // Closes the ring that has this lease, if any does.
  bool Revoke(core::TicketId ticket);

  void OnEnded(const wire::RingEnded& untrusted);
  // `lost` is the outcome of runs that have no other.
  void OnWorkerDied(const wire::Finished& lost);
  // Ends the dead worker's rings.
  void OnRunsEnded();

  bool empty() const { return open_.empty(); }

 private:
  struct Open {
    std::shared_ptr<RingPort> port;
    core::SlotId slot{};
    uint32_t routes = 0;
    // All that the routes use, which must stay attached.
    std::set<std::shared_ptr<Blob>> blobs;
    std::unique_ptr<RingWatch> watch;
    // Its outcome, if it ends with the worker.
    std::optional<wire::Finished> verdict;
  };
  using Position = std::map<core::TicketId, Open>::iterator;

  Position Start(const Task& task, core::TicketId ticket, core::SlotId slot);
  void EndByKilling(Open& ring, wire::Finished verdict);
  void End(Position ring, const wire::Finished* failure);

  EventLoop& loop_;
  Arbiter& arbiter_;
  Holder& holder_;
  ContextHost& host_;
  const std::function<void(core::SlotId)> on_failure_;
  std::map<core::TicketId, Open> open_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_RINGS_H_
