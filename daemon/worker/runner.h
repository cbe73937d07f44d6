// Carries a job from its flush to its result, whichever way it arrived.

#ifndef NPUD_DAEMON_WORKER_RUNNER_H_
#define NPUD_DAEMON_WORKER_RUNNER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/os/sleep_watch.h"
#include "daemon/worker/npu.h"
#include "daemon/worker/plan.h"
#include "daemon/worker/submission.h"
#include "daemon/worker/turnstile.h"
#include "proto/worker.pb.h"

namespace npud::worker {

class Stopwatch {
 public:
  // Nanoseconds since the last lap.
  uint64_t Lap() {
    const auto previous = std::exchange(last_, Clock::now());
    return std::chrono::nanoseconds(last_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

// Looks, after a run, for what may have cost the tiles their state without
// npud's knowing. For one thread.
class OutsiderCheck {
 public:
  explicit OutsiderCheck(const Npu& npu) : npu_(npu) {}

  // Whether the device has more than `known_contexts`, or cannot say. Where
  // a count needs the turn, this is false, and npud's own counts must do.
  bool SeesOutsider(uint32_t known_contexts);
  bool SystemSlept() { return sleep_.Slept(); }

 private:
  const Npu& npu_;
  SleepWatch sleep_;
  int64_t clear_until_ = 0;
};

// Sends a message to npud, from any thread.
using Reporter = std::function<void(const wire::FromWorker&)>;

// Flushes the plans' buffers, runs `submission` if `claim` then agrees, and
// flushes back, adding to `outcome` the state and the times. The plans share
// one context, whose turn the caller has.
//
// An error means that nothing ran. So does `outcome.handed_back`, which is set
// if a failure has spoiled the context or `claim` declines.
absl::Status Execute(std::span<Plan* const> plans, Submission& submission,
                     absl::FunctionRef<bool()> claim, wire::Finished& outcome);

// What the plans enter the turnstile as. Those that share runs go in alone.
uint64_t EntryKey(std::span<Plan* const> plans, const Submission& submission);

// If a chain failed, says in which step, or that this is unknown.
void NameFailedStep(const Plan& plan, Submission::Progress progress,
                    wire::Finished& outcome);

// Reports a stuck run, and keeps all that it uses until npud kills the worker.
[[noreturn]] void ReportAndFreeze(const Reporter& report,
                                  const wire::FromWorker& message);

// Runs one of npud's jobs. Reports `claimed` and `finished`, by which time it
// holds nothing of the context.
void RunOnce(uint64_t job, absl::StatusOr<std::unique_ptr<Plan>> plan,
             uint64_t load_ns, Turnstile& turnstile,
             OutsiderCheck& outsider_check, const Reporter& report);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_RUNNER_H_
