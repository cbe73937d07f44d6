// Carries a job from its flush to its result, whichever way it arrived.

#ifndef NPUD_DAEMON_WORKER_RUNNER_H_
#define NPUD_DAEMON_WORKER_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/worker/outsider_check.h"
#include "daemon/worker/plan.h"
#include "daemon/worker/submission.h"
#include "daemon/worker/turnstile.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// Sends a message to npud, from any thread.
using Reporter = std::function<void(const wire::FromWorker&)>;

// Flushes the plans' buffers, runs `submission` if `claim` then agrees, and
// flushes back, adding to `outcome` the state and the times. The plans share
// one context, whose turn the caller has.
//
// An error means that nothing ran; kUnavailable, that a failure has spoiled the
// context or that `claim` declined.
absl::Status Execute(std::span<Plan* const> plans, Submission& submission,
                     absl::FunctionRef<bool()> claim, wire::Finished& outcome);

// What the plans enter the turnstile as. Those that share runs go in alone.
uint64_t TurnKey(std::span<Plan* const> plans, const Submission& submission);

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
