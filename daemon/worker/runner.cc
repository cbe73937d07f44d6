#include "daemon/worker/runner.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/amdxdna/refusal.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "daemon/worker/wire.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

absl::Status RunPlan(const RunEnvironment& environment,
                     const wire::Run& request, wire::Claim& claim,
                     OutsiderCheck& outsider_check, wire::FromWorker& message) {
  wire::Finished& outcome = *message.mutable_finished();
  Stopwatch stopwatch;
  NPUD_ASSIGN_OR_RETURN(const auto plan, environment.planner.Make(request));
  outcome.mutable_timing()->set_load_ns(stopwatch.Lap());
  Submission submission;
  if (const auto failure = TryXrt([&] {
        submission.Set(plan->context().handle(), plan->MakeRuns());
      })) {
    return SetUpError(*failure);
  }
  Plan* const plans[] = {plan.get()};
  const auto pass = environment.turnstile.Enter(EntryKey(plans, submission),
                                                /*returning=*/false);
  bool started = false;
  if (pass != nullptr) {
    NPUD_ASSIGN_OR_RETURN(
        started,
        StartRuns(
            plans, submission, [&] { return claim.Take(request.job()); },
            *outcome.mutable_timing()));
  }
  outcome.set_handed_back(!started);
  if (!started) return absl::OkStatus();
  FinishRuns(plans, submission, outcome);
  ExplainFailure(*plan, submission.progress(), outcome);
  if (outcome.driver_errno() == ENODEV && submission.progress().started == 0)
    outcome.set_not_started(1);
  if (outcome.stuck()) ReportAndFreeze(environment.report, message);
  const uint32_t known = request.known_contexts();
  outcome.set_outsider(known > 0 && outsider_check.SeesOutsider(known));
  outcome.set_unlocked(plan->has_unlocked_buffers());
  return absl::OkStatus();
}

// Creating a context takes longer, and a count waits for a creation. So nobody
// can have run within this time of a count that found nobody.
constexpr int64_t kClearNs = 2'000'000;

}  // namespace

absl::StatusOr<bool> StartRuns(std::span<Plan* const> plans,
                               Submission& submission,
                               absl::FunctionRef<bool()> claim,
                               v1::Timing& timing) {
  const Context& context = plans.front()->context();
  absl::Cleanup release = [&] { submission.Release(); };
  // First, since another job's failure may have spoiled a shared run too.
  if (context.spoiled()) return false;
  if (const auto failure = TryXrt([&] { submission.Prepare(); }))
    return SetUpError(*failure);
  Stopwatch stopwatch;
  if (const auto failure = TryXrt([&] {
        for (Plan* plan : plans) plan->BeforeRun();
      })) {
    return SetUpError(*failure);
  }
  timing.set_sync_ns(stopwatch.Lap());
  if (context.spoiled() || !claim()) return false;
  std::move(release).Cancel();
  submission.Start();
  timing.set_npu_ns(stopwatch.Lap());
  return true;
}

void FinishRuns(std::span<Plan* const> plans, Submission& submission,
                wire::Finished& outcome) {
  v1::Timing& timing = *outcome.mutable_timing();
  Stopwatch stopwatch;
  submission.Finish(outcome);
  timing.set_npu_ns(timing.npu_ns() + stopwatch.Lap());
  if (outcome.state() != v1::RUN_STATE_COMPLETED)
    plans.front()->context().Spoil();
  if (outcome.stuck()) return;

  // Also after a failure, so that a trace or a partial result can be read.
  if (const auto failure = TryXrt([&] {
        for (Plan* plan : plans) plan->AfterRun();
      })) {
    submission.Disown();
    outcome.set_state(v1::RUN_STATE_ERROR);
    outcome.set_detail(Printable("cannot read the results: " + failure->text));
  }
  timing.set_sync_ns(timing.sync_ns() + stopwatch.Lap());
  submission.Release();
}

uint64_t EntryKey(std::span<Plan* const> plans, const Submission& submission) {
  return std::ranges::any_of(plans, &Plan::shares_runs)
             ? reinterpret_cast<uintptr_t>(&submission)
             : plans.front()->slot();
}

void ExplainFailure(const Plan& plan, Submission::Progress progress,
                    wire::Finished& outcome) {
  if (plan.has_scratchpad() && outcome.state() == v1::RUN_STATE_ERROR) {
    outcome.mutable_detail()->append(
        ", and that no scratchpad value moves a transfer past its buffer");
  }
  const wire::Run& leg = plan.request();
  if ((plan.steps() == 1 && !leg.has_first_step()) ||
      outcome.state() <= v1::RUN_STATE_COMPLETED)
    return;
  const size_t completed = leg.first_step() + progress.completed;
  const size_t started = leg.first_step() + progress.started;
  outcome.set_detail(
      started <= completed + 1
          ? absl::StrCat("step ", completed, ": ", outcome.detail())
          : absl::StrCat(
                "in one of steps ", completed, " to ", started - 1,
                " (the driver does not say which): ", outcome.detail()));
}

void ReportAndFreeze(const Reporter& report, const wire::FromWorker& message) {
  report(message);
  while (true) pause();
}

void RunOnce(const RunEnvironment& environment, const wire::Run& request,
             wire::Claim& claim, OutsiderCheck& outsider_check) {
  wire::FromWorker message;
  message.mutable_finished()->set_job(request.job());
  const auto run = [&] {
    return RunPlan(environment, request, claim, outsider_check, message);
  };
  absl::Status status = run();
  // Routes may have filled the device's heap.
  if (!status.ok()) {
    environment.routes.DropPlans();
    status = run();
  }
  if (!status.ok())
    *message.mutable_finished()->mutable_error() = wire::ToProto(status);
  environment.report(message);
}

bool OutsiderCheck::SeesOutsider(uint32_t known_contexts) {
  const int64_t now = BootNanoseconds();
  if (now < clear_until_ || npu_.listing_needs_turn) return false;
  const auto count = amdxdna::CountContexts(ioctl, npu_.fd, npu_.out_of_tree);
  if (!count.ok() || count.value > known_contexts) return true;
  clear_until_ = now + kClearNs;
  return false;
}

}  // namespace npud::worker
