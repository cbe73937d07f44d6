// A job, from Run or Submit until it has its outcome.

#ifndef NPUD_CLIENT_CPP_PENDING_JOB_H_
#define NPUD_CLIENT_CPP_PENDING_JOB_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cpp/objects.h"
#include "client/cpp/start_mark.h"
#include "common/os/unique_fd.h"
#include "common/ring/ring.h"

namespace npud::client {

struct Shape;

struct StepView {
  const Kernel* kernel;
  absl::Span<const Argument> arguments;
};
using StepViews = absl::InlinedVector<StepView, 4>;

StepViews ViewsOf(absl::Span<const Step> steps);

// A ring that npud has been given, and its id for that buffer.
struct AttachedRing {
  std::shared_ptr<ring::Ring> ring;
  uint64_t buffer = 0;
};

// What npud says of where a job ran and how it can be repeated. JobResult in
// npud.proto explains each. An npud below API level 3 gives only the route.
struct Placement {
  std::vector<uint64_t> contexts;
  std::string configuration;
  uint64_t era = 0;
  uint32_t route = 0;
  uint64_t route_table = 0;
  std::vector<uint64_t> ring_contexts;
};

// What npud says when a ring has ended, as in RingClosed.
struct RingEnd {
  enum class Fate { kFailed, kNotStarted, kCompleted };

  // Of the Nth of `count` unfinished entries.
  Fate FateOf(size_t n, size_t count) const {
    if (fates.size() == count) return fates[n];
    return n + not_started < count ? Fate::kFailed : Fate::kNotStarted;
  }

  uint64_t buffer = 0;
  RunResult failure;
  uint32_t not_started = 0;
  std::vector<Fate> fates;
};

// Run keeps its job on the stack and borrows the caller's steps, so it need not
// allocate. Submit's job owns its steps, and itself, until it is done.
struct PendingJob {
  enum class Place { kElsewhere, kHeld, kStream, kRing };

  StepViews steps;
  RunOptions options;
  // The steps' own instructions may go by hash, at the risk of kNotFound.
  bool by_hash = false;
  std::vector<Step> owned;
  std::shared_ptr<PendingJob> self;
  std::weak_ptr<Connection> connection;

  // These are the JobRouter's.
  uint64_t tag = 0;
  Place place = Place::kElsewhere;
  Clock::time_point deadline = kNever;  // The end of its queue timeout.
  // npud's word on that is awaited until this.
  Clock::time_point give_up = kNever;
  bool cancelled = false;
  int interruptions = 0;
  std::shared_ptr<Shape> shape;  // Null if it cannot take the fast path.
  StartMark mark;
  // It completed ahead of earlier jobs, and is held only so that it ends after
  // them.
  std::optional<RunResult> early_result;
  // If it lost npud while it may have been running: its buffers' memfds.
  std::vector<UniqueFd> lent;

  // Set once, before `done`.
  absl::StatusOr<RunResult> outcome = absl::UnknownError("");
  std::atomic<bool> done = false;
};

Future FailedFuture(absl::Status error);

// Refuses negative timeouts, and kernels and buffers that are not `owner`'s.
absl::Status CheckJob(const PendingJob& job, const Connection& owner);

// Refuses a job that needs a context which went with an earlier npud. The
// present one cannot know of that.
absl::Status CheckContext(const PendingJob& job, uint64_t epoch);

// Notes that the job's kernels have had a context in `epoch`. Returns whether
// one of them had lost another to a restart.
bool NoteContext(const PendingJob& job, uint64_t epoch);

bool IsPinned(const PendingJob& job);

// Fills in `lent`. Returns false if a buffer's memfd was not to be had.
bool NoteLent(PendingJob& job);
// A worker outlives its connection to the client, and a run even its worker, so
// the caller must not get its buffers back before they have let go of them.
// Returns whether they have by the deadline.
bool AwaitLent(const PendingJob& job, Clock::time_point deadline);

// What the caller gets for a run that did not complete.
absl::StatusOr<RunResult> FailureOf(const PendingJob& job, RunResult result);

}  // namespace npud::client

#endif  // NPUD_CLIENT_CPP_PENDING_JOB_H_
