#ifndef NPUD_DAEMON_DOMAIN_RING_WATCH_H_
#define NPUD_DAEMON_DOMAIN_RING_WATCH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "common/os/shared_memory.h"
#include "common/ring/ring.h"
#include "daemon/arbiter/arbiter.h"
#include "daemon/domain/outcome.h"
#include "daemon/domain/ring_port.h"
#include "daemon/loop/event_loop.h"

namespace npud {

// Looks at an open ring now and then, to count its runs and to time them out.
// The client can forge progress, but not beyond one run timeout after Close().
class RingWatch {
 public:
  // Null unless the port's buffer holds a new ring. `on_timeout` is called at
  // most once. `port` must outlive the watch.
  static std::unique_ptr<RingWatch> Start(EventLoop& loop, Arbiter& arbiter,
                                          const RingPort& port,
                                          absl::Duration run_timeout,
                                          std::function<void()> on_timeout);

  // Notes a route. `kept`: the tile state lasted through the job that it
  // repeats.
  void AddRoute(core::SlotId slot, const std::string& configuration, bool kept);

  void Close();
  // Closes it, and counts its last runs. Returns how many entries were
  // claimed and not completed.
  uint64_t Finish();

  bool closed() const { return (ring_.cursor & ring::kClosed) != 0; }
  absl::Duration run_timeout() const { return run_timeout_; }
  // Whether its latest run has had the NPU to itself.
  bool alone() const { return since_progress_.Lasted(arbiter_); }

 private:
  RingWatch(EventLoop& loop, Arbiter& arbiter, const RingPort& port,
            Mapping mapping, absl::Duration run_timeout,
            std::function<void()> on_timeout);

  void LookLater();
  void Look();
  // Returns whether any run has completed since the last call.
  bool Count();
  void ReviewState();

  EventLoop& loop_;
  Arbiter& arbiter_;
  const RingPort& port_;
  const Mapping mapping_;
  ring::Ring& ring_;
  const absl::Duration run_timeout_;
  const std::function<void()> on_timeout_;

  uint64_t counted_ = 0;
  absl::Time counted_at_ = EventLoop::Now();
  // When the run in flight was first seen, and when npud closed the ring.
  absl::Time running_since_ = absl::InfiniteFuture();
  absl::Time closed_at_ = absl::InfiniteFuture();
  Solitude since_progress_{arbiter_};
  Solitude since_look_{arbiter_};
  // By configuration.
  std::map<std::string, TileState::Use> tiles_;
  bool state_kept_ = false;
  EventLoop::Handle timer_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_DOMAIN_RING_WATCH_H_
