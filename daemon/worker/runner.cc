#include "daemon/worker/runner.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "daemon/wire/wire.h"
#include "daemon/worker/stopwatch.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

absl::Status RunPlan(std::unique_ptr<Plan> plan, Turnstile& turnstile,
                     const Reporter& report, wire::FromWorker& message) {
  wire::Finished& outcome = *message.mutable_finished();
  Submission submission(plan->context().handle());
  if (const auto failure = TryXrt([&] { submission.Set(plan->MakeRuns()); })) {
    return SetUpError(*failure);
  }
  const auto pass = turnstile.Enter(plan->slot(), /*returning=*/false);
  if (pass == nullptr) return absl::UnavailableError("another context is busy");
  const auto claim = [&] {
    wire::FromWorker claimed;
    claimed.set_claimed(outcome.job());
    report(claimed);
    return true;
  };
  Plan* const plans[] = {plan.get()};
  absl::Status status = Execute(plans, submission, claim, outcome);
  if (outcome.stuck()) ReportAndFreeze(report, message);
  NameFailedStep(*plan, submission.completed(), outcome);
  return status;
}

}  // namespace

absl::Status Execute(std::span<Plan* const> plans, Submission& submission,
                     absl::FunctionRef<bool()> claim, wire::Finished& outcome) {
  Context& context = plans.front()->context();
  v1::Timing& timing = *outcome.mutable_timing();
  Stopwatch stopwatch;
  if (const auto failure = TryXrt([&] {
        for (Plan* plan : plans) plan->BeforeRun();
      })) {
    return SetUpError(*failure);
  }
  timing.set_sync_ns(stopwatch.Lap());
  if (context.spoiled() || !claim()) {
    return absl::UnavailableError("the run was not claimed");
  }

  stopwatch.Lap();
  submission.Execute(outcome);
  timing.set_npu_ns(stopwatch.Lap());
  if (outcome.state() != v1::RUN_STATE_COMPLETED) context.Spoil();
  if (outcome.stuck()) return absl::OkStatus();

  // Also after a failure, so that a trace or a partial result can be read.
  if (const auto failure = TryXrt([&] {
        for (Plan* plan : plans) plan->AfterRun();
      })) {
    submission.Disown();
    outcome.set_state(v1::RUN_STATE_ERROR);
    outcome.set_detail(Printable("cannot read the results: " + failure->text));
  }
  timing.set_sync_ns(timing.sync_ns() + stopwatch.Lap());
  return absl::OkStatus();
}

void NameFailedStep(const Plan& plan, size_t step, wire::Finished& outcome) {
  if (plan.steps() == 1 || outcome.state() <= v1::RUN_STATE_COMPLETED) return;
  outcome.set_detail(absl::StrCat("step ", step, ": ", outcome.detail()));
}

void ReportAndFreeze(const Reporter& report, const wire::FromWorker& message) {
  report(message);
  while (true) pause();
}

void RunOnce(uint64_t job, absl::StatusOr<std::unique_ptr<Plan>> plan,
             uint64_t load_ns, Turnstile& turnstile, const Reporter& report) {
  wire::FromWorker message;
  wire::Finished& outcome = *message.mutable_finished();
  outcome.set_job(job);
  outcome.mutable_timing()->set_load_ns(load_ns);
  const absl::Status status =
      plan.ok() ? RunPlan(*std::move(plan), turnstile, report, message)
                : plan.status();
  if (!status.ok()) *outcome.mutable_error() = wire::ToProto(status);
  report(message);
}

}  // namespace npud::worker
