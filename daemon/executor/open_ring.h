// The executor's side of the fast path (common/ring/ring.h).

#ifndef NPUD_DAEMON_EXECUTOR_OPEN_RING_H_
#define NPUD_DAEMON_EXECUTOR_OPEN_RING_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/os/shared_memory.h"
#include "common/ring/ring.h"
#include "daemon/executor/active_run.h"
#include "daemon/executor/context_host.h"
#include "daemon/executor/job.h"
#include "daemon/executor/route_table.h"

namespace npud::daemon {

class OpenRing;

// A client's ring, as a connection offers it. It can be opened again after each
// closing.
struct RingPort {
  // Closes it if it is open. `on_closed` follows, later.
  void Close() const;
  // For when the client has gone.
  void Abandon();

  std::shared_ptr<Blob> blob;
  // Gets what became of unfinished entries, without the ring's id. Without it,
  // the ring is never opened.
  std::function<void(v1::RingClosed)> on_closed;
  // Set while it is open.
  OpenRing* open = nullptr;
  // Set from its first opening on.
  std::optional<RouteTable> table;
};

// One opening of a ring. To the core it is one long lease on each of its
// contexts, and it closes as a whole if any is revoked. npud looks at it now
// and then, to count its runs, to time them out, and to close it when it keeps
// a context that it does not use. The client can forge progress, but not beyond
// one run timeout after Close().
//
// It looks every 20 ms. It closes a ring that has been idle for 100 ms, or for
// 5 ms while others wait, or that has not used one of its contexts for a
// second. A failed run closes it too. Unclaimed entries then go over gRPC, as
// do a failed runlist's later ones if the driver says which run failed.
//
// Routes outlast a closing. The job that reopens the ring also takes leases on
// the contexts that it was using, unless others wait. A job that needs a new
// context first closes its client's ring, so that the core knows which contexts
// are idle before it evicts one. The core hears of the ring's runs in their
// order, so that it still sees a loop.
class OpenRing {
 public:
  // Null unless the job's port holds a new ring. It is open only once AddRoute
  // has succeeded. `on_expendable` is as for ActiveRun::Abandon.
  static std::unique_ptr<OpenRing> Open(const ExecutorEnvironment& environment,
                                        ContextHost& host, Holder& holder,
                                        const Job& job,
                                        std::function<void()> on_expendable);
  OpenRing(const OpenRing&) = delete;
  OpenRing& operator=(const OpenRing&) = delete;
  ~OpenRing();

  // Makes a job that has just completed repeatable, and says how in its result,
  // unless it declines. It may take the job's lease.
  bool AddRoute(Job& job, v1::JobResult& result);

  // Tells the core of the runs that have completed since the last call.
  void NoteUses();

  // The worker claims no more entries.
  void Close();

  // For when nothing of it can be on the NPU any more. Counts its last runs and
  // tells the client. `untrusted` may have the failure that ended it.
  void End(const wire::RingEnded& untrusted);

  uint64_t id() const { return id_; }
  const Owner* owner() const { return owner_.get(); }
  bool Has(core::SlotId context) const { return leases_.contains(context); }
  bool Holds(core::TicketId ticket) const;
  ActiveRun& run() { return run_; }

 private:
  friend RingPort;

  struct Lease {
    core::TicketId ticket;
    absl::Time since;
    // By configuration, which changes at most twice.
    std::map<std::string, TileState::Use> tiles;
  };

  OpenRing(const ExecutorEnvironment& environment, ContextHost& host,
           Holder& holder, const Job& job, Mapping mapping,
           std::function<void()> on_expendable);

  // Returns whether it has a lease on the context now.
  bool LeaseBeside(const Job& job, core::SlotId context);
  void UseTiles();
  void OnStateLost();
  void SendRoute(const Job& job, uint32_t number, bool opens);

  void LookLater();
  void Look();
  // The longest of the entries that the worker has.
  absl::Duration RunTimeout() const;
  absl::Duration UnusedTime() const;
  bool KeepsUnused() const;
  // `late` runs completed beyond the ring's own count.
  void Count(uint64_t late = 0);
  void ReviewState();

  const ExecutorEnvironment& environment_;
  ContextHost& host_;
  Holder& holder_;
  const uint64_t id_;
  const std::shared_ptr<RingPort> port_;
  RouteTable& table_;
  const std::shared_ptr<const Owner> owner_;
  const std::function<void()> on_expendable_;
  const Mapping mapping_;
  ring::Ring& ring_;
  ActiveRun run_;

  std::map<core::SlotId, Lease> leases_;
  // The worker may keep these for as long as the ring is open, so they count.
  std::set<std::shared_ptr<Blob>> buffers_;
  bool state_kept_ = false;

  // How many entries had completed, and when, at the last call of each.
  uint64_t noted_ = 0;
  absl::Time noted_at_;
  uint64_t counted_ = 0;
  absl::Time counted_at_;
  absl::Time last_used_;
  ActiveRun::Alone at_last_look_ = run_.ReadAlone();
  // When the run in flight was first seen, and when npud closed the ring.
  absl::Time running_since_ = absl::InfiniteFuture();
  absl::Time closed_at_ = absl::InfiniteFuture();
  EventLoop::Handle look_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_OPEN_RING_H_
