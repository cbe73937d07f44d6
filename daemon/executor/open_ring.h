// The executor's side of the fast path (common/ring/ring.h).

#ifndef NPUD_DAEMON_EXECUTOR_OPEN_RING_H_
#define NPUD_DAEMON_EXECUTOR_OPEN_RING_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/os/shared_memory.h"
#include "common/ring/ring.h"
#include "daemon/executor/active_run.h"
#include "daemon/executor/context_host.h"
#include "daemon/executor/job.h"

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
};

// One opening of a ring. To the core it is one long lease, taken over from the
// job that opened it. npud looks at it now and then, to count its runs and to
// time them out. The client can forge progress, but not beyond one run timeout
// after Close().
class OpenRing {
 public:
  // Null unless the job's port holds a new ring. `on_expendable` is as for
  // ActiveRun::Abandon.
  static std::unique_ptr<OpenRing> Open(const ExecutorEnvironment& environment,
                                        ContextHost& host, const Job& job,
                                        std::function<void()> on_expendable);
  OpenRing(const OpenRing&) = delete;
  OpenRing& operator=(const OpenRing&) = delete;
  ~OpenRing();

  // Makes a job that has just completed repeatable, and returns its route, or 0
  // to decline. `state_kept`: the tile state lasted through that job.
  uint32_t AddRoute(const Job& job, bool state_kept);

  // The worker claims no more entries.
  void Close();

  // For when nothing of it can be on the NPU any more. Counts its last runs and
  // tells the client. `untrusted` is the failure that ended it, if any.
  void End(const wire::Finished* untrusted);

  core::SlotId context() const { return context_; }
  ActiveRun& run() { return run_; }

 private:
  friend RingPort;

  OpenRing(const ExecutorEnvironment& environment, ContextHost& host,
           const Job& job, Mapping mapping,
           std::function<void()> on_expendable);

  void LookLater();
  void Look();
  // Returns whether any run has completed since the last call.
  bool Count();
  void ReviewState();

  const ExecutorEnvironment& environment_;
  ContextHost& host_;
  const std::shared_ptr<RingPort> port_;
  const std::shared_ptr<const Owner> owner_;
  const core::TicketId ticket_;
  const core::SlotId context_;
  const std::function<void()> on_expendable_;
  const Mapping mapping_;
  ring::Ring& ring_;
  ActiveRun run_;

  uint32_t routes_ = 0;
  // All that the routes use, which must stay attached.
  std::set<std::shared_ptr<Blob>> blobs_;
  // By configuration.
  std::map<std::string, TileState::Use> tiles_;
  bool state_kept_ = false;

  uint64_t counted_ = 0;
  absl::Time counted_at_;
  ActiveRun::Alone at_last_look_ = run_.ReadAlone();
  // When the run in flight was first seen, and when npud closed the ring.
  absl::Time running_since_ = absl::InfiniteFuture();
  absl::Time closed_at_ = absl::InfiniteFuture();
  EventLoop::Handle look_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_OPEN_RING_H_
