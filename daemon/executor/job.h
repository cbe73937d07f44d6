// The one record of a job, from its checks until it has ended.

#ifndef NPUD_DAEMON_EXECUTOR_JOB_H_
#define NPUD_DAEMON_EXECUTOR_JOB_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/loop/event_loop.h"
#include "daemon/device/worker.h"
#include "daemon/device/worker_pool.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/scheduler/tile_state.h"
#include "daemon/telemetry/event_log.h"
#include "proto/npud.pb.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

class Domain;
struct RingPort;

// What the executor is given. Tests pass a manual clock and their own workers.
struct ExecutorEnvironment {
  EventLoop& loop;
  Arbiter& arbiter;
  WorkerPool& pool;
  EventLog& events;
};

// How a job ended.
struct JobEnd {
  bool ran() const { return error.ok(); }

  Outcome outcome = Outcome::kNone;
  // Why it did not run, as its client is told.
  absl::Status error;

  // If it ran: the state, the timing, the era, the route, and CREATED or
  // REUSED.
  v1::JobResult result;
  // Of each leg that ran.
  std::vector<core::SlotId> contexts;
  // In which the tile state lasted, and why the one before ended.
  TileState::Epoch epoch = 0;
  const char* state_lost_because = "";
};

// What a context is created from.
struct DesignImage {
  std::shared_ptr<Blob> blob;
  bool full_elf = false;
};

// Neighbouring steps of a job that share a context. Most jobs have one leg.
struct Leg {
  Domain* domain = nullptr;
  // As in core::Request.
  core::Kind kind = core::Kind::kCached;
  std::string key;
  int columns = 1;
  DesignImage design;
  // If set, it runs in this very context or not at all.
  std::optional<core::SlotId> only_in;
  // That is a pin's, whose loss is an error of its own.
  bool needs_pin = false;
  wire::Run run;
  // Every blob that `run` names.
  std::vector<std::shared_ptr<Blob>> blobs;
  // What it loads into the tiles; see TileState::Use.
  std::string configuration;
};

// A client's wish to repeat a job.
struct RouteRequest {
  std::shared_ptr<RingPort> port;
  std::optional<v1::LastingRoute> lasting;
  // The ring's entries may go to the NPU several at a time.
  bool batching = false;
};

using JobId = uint64_t;

struct Job {
  // kQueued -> kWaiting -> kReady -> kSent -> kRunning -> kEnded
  //
  // A job may end in any state. These steps go back:
  //   kWaiting, kReady -> kQueued    a more urgent job of its client passes it
  //   kReady, kSent -> kWaiting      its context or its worker has gone
  //   kSent -> kReady                the worker was busy with a ring
  //   kWaiting, kSent -> kYielding   the worker refused it beside open rings
  // It also yields to its client's rings before it waits for a new context.
  // Only one leads back from kRunning: to kSent, if the driver would not take
  // the run. So a job runs at most once. Each of its legs goes this way in
  // turn.
  enum class State {
    kQueued,    // Behind its client's earlier jobs.
    kWaiting,   // In the core's queue, for a lease.
    kReady,     // It has the lease, and waits for the worker.
    kSent,      // The worker may claim it at any moment.
    kRunning,   // Claimed. It ends only when nothing can write to its buffers.
    kYielding,  // It waits for rings to close, and is then kWaiting.
    kEnded,
  };

  struct Lease {
    core::TicketId ticket{};
    // From the slot's grant on, or for a resident context the lease's.
    std::optional<core::SlotId> slot;
    bool granted = false;
    bool revoked = false;
  };

  JobId id() const { return request.origin.job; }
  absl::Time deadline() const { return request.deadline; }
  // The one whose turn it is.
  Leg& leg() { return legs[so_far.contexts.size()]; }
  const Leg& leg() const { return legs[so_far.contexts.size()]; }
  // Some of its legs have run.
  bool begun() const { return !so_far.contexts.empty(); }

  // Set by the session.

  // Whose it is, and until when it may wait. The executor adds what the leg
  // needs.
  core::Request request;
  absl::Time submitted;
  // As its user set it. Each leg after the first has all of it.
  absl::Duration queue_timeout;
  absl::Duration run_timeout;
  std::vector<Leg> legs;
  // Each leg's context is destroyed afterwards.
  bool single_use = false;
  // While its inline inputs are being copied in, it stays in kQueued.
  bool filling = false;
  std::optional<RouteRequest> route;

  // Called, if set, when its client's earlier jobs have ended. It sets
  // the legs' `only_in`.
  std::function<void(Job&)> on_next;
  // Called, if set, just before its first leg is sent. False cancels it.
  std::function<bool()> may_start;
  // For JobQueue::Add, which calls it once. The queue then uses the field to
  // hear
  // of each leg's end, until the client has gone.
  std::function<void(JobEnd)> on_end;

  // Kept by the executor.

  // The sum of the legs that have completed.
  JobEnd so_far;
  // The rest is about the present leg, which has been due since this time.
  absl::Time due;
  State state = State::kQueued;
  Lease lease;
  // The context that was created for it, and how long that took.
  std::optional<core::SlotId> created;
  absl::Duration load_time;
  // How many workers have failed with it before it started.
  int restarts = 0;
  // Rings were open when the worker was last asked something for it.
  bool beside_rings = false;
  // How it ends if it was cancelled or overdue in kSent, and comes back
  // unclaimed.
  std::optional<JobEnd> end_if_unstarted;
};

// The ends of a job that did not run.
JobEnd Cancelled(absl::Status error);
JobEnd Rejected(absl::Status error);
JobEnd Sick(const std::string& message);
JobEnd Overdue(const Job& job, const Arbiter& arbiter);
JobEnd ContextGone(const Leg& leg);
JobEnd Denied(core::Denial denial, const Job& job, const Arbiter& arbiter);

// The job's end so far, given that of its present leg.
JobEnd AfterLeg(const Job& job, JobEnd leg);

// Its entry in the history.
Event JobEvent(const Origin& origin, absl::Time submitted, absl::Time now,
               const JobEnd& end);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_EXECUTOR_JOB_H_
