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
#include "daemon/worker/routes.h"
#include "daemon/worker/submission.h"
#include "daemon/worker/turnstile.h"
#include "daemon/worker/wire.h"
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

// Flushes the plans' buffers, and starts `submission` if `claim` then agrees.
// The plans share one context, whose turn the caller has.
//
// Unless it returns true, nothing ran and FinishRuns must not follow. False
// means that a failure has spoiled the context, or that `claim` declined.
absl::StatusOr<bool> StartRuns(std::span<Plan* const> plans,
                               Submission& submission,
                               absl::FunctionRef<bool()> claim,
                               v1::Timing& timing);

// Waits for them and flushes back, adding to `outcome` the state and the times.
void FinishRuns(std::span<Plan* const> plans, Submission& submission,
                wire::Finished& outcome);

// What the plans enter the turnstile as. Those that share runs go in alone.
uint64_t EntryKey(std::span<Plan* const> plans, const Submission& submission);

// Adds to a failure what the plan tells: for a chain, the step or that this is
// unknown.
void ExplainFailure(const Plan& plan, Submission::Progress progress,
                    wire::Finished& outcome);

// Reports a stuck run, and keeps all that it uses until npud kills the worker.
[[noreturn]] void ReportAndFreeze(const Reporter& report,
                                  const wire::FromWorker& message);

// What all threads that run jobs share.
struct RunEnvironment {
  const Npu& npu;
  Planner& planner;
  Routes& routes;
  Turnstile& turnstile;
  Reporter report;
};

// Runs one of npud's jobs. Reports `finished`, by which time it holds nothing
// of the context.
void RunOnce(const RunEnvironment& environment, const wire::Run& request,
             wire::Claim& claim, OutsiderCheck& outsider_check);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_RUNNER_H_
