#include "daemon/worker/runner.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/amdxdna/refusal.h"
#include "common/base/text.h"
#include "daemon/worker/wire.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

absl::Status HandBack(wire::Finished& outcome) {
  outcome.set_handed_back(true);
  return absl::OkStatus();
}

absl::Status RunPlan(std::unique_ptr<Plan> plan, Turnstile& turnstile,
                     OutsiderCheck& outsider_check, const Reporter& report,
                     wire::FromWorker& message) {
  wire::Finished& outcome = *message.mutable_finished();
  Submission submission(plan->context().handle());
  if (const auto failure = TryXrt([&] { submission.Set(plan->MakeRuns()); })) {
    return SetUpError(*failure);
  }
  Plan* const plans[] = {plan.get()};
  const auto pass =
      turnstile.Enter(EntryKey(plans, submission), /*returning=*/false);
  if (pass == nullptr) return HandBack(outcome);
  const auto claim = [&] {
    wire::FromWorker claimed;
    claimed.set_claimed(outcome.job());
    report(claimed);
    return true;
  };
  absl::Status status = Execute(plans, submission, claim, outcome);
  NameFailedStep(*plan, submission.progress(), outcome);
  if (outcome.driver_errno() == ENODEV && submission.progress().started == 0)
    outcome.set_not_started(1);
  if (outcome.stuck()) ReportAndFreeze(report, message);
  const uint32_t known = plan->request().known_contexts();
  outcome.set_outsider(known > 0 && outsider_check.SeesOutsider(known));
  outcome.set_unlocked(plan->has_unlocked_buffers());
  return status;
}

// Creating a context takes longer, and a count waits for a creation. So nobody
// can have run within this time of a count that found nobody.
constexpr int64_t kClearNs = 2'000'000;

}  // namespace

absl::Status Execute(std::span<Plan* const> plans, Submission& submission,
                     absl::FunctionRef<bool()> claim, wire::Finished& outcome) {
  Context& context = plans.front()->context();
  v1::Timing& timing = *outcome.mutable_timing();
  const absl::Cleanup release = [&] {
    if (!outcome.stuck()) submission.Release();
  };
  // First, since another job's failure may have spoiled a shared run too.
  if (context.spoiled()) return HandBack(outcome);
  if (const auto failure = TryXrt([&] { submission.Prepare(); }))
    return SetUpError(*failure);
  Stopwatch stopwatch;
  if (const auto failure = TryXrt([&] {
        for (Plan* plan : plans) plan->BeforeRun();
      })) {
    return SetUpError(*failure);
  }
  timing.set_sync_ns(stopwatch.Lap());
  if (context.spoiled() || !claim()) return HandBack(outcome);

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

uint64_t EntryKey(std::span<Plan* const> plans, const Submission& submission) {
  return std::ranges::any_of(plans, &Plan::shares_runs)
             ? reinterpret_cast<uintptr_t>(&submission)
             : plans.front()->slot();
}

void NameFailedStep(const Plan& plan, Submission::Progress progress,
                    wire::Finished& outcome) {
  if (plan.steps() == 1 || outcome.state() <= v1::RUN_STATE_COMPLETED) return;
  const auto [completed, started] = progress;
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

void RunOnce(uint64_t job, absl::StatusOr<std::unique_ptr<Plan>> plan,
             uint64_t load_ns, Turnstile& turnstile,
             OutsiderCheck& outsider_check, const Reporter& report) {
  wire::FromWorker message;
  wire::Finished& outcome = *message.mutable_finished();
  outcome.set_job(job);
  outcome.mutable_timing()->set_load_ns(load_ns);
  const absl::Status status = plan.ok()
                                  ? RunPlan(*std::move(plan), turnstile,
                                            outsider_check, report, message)
                                  : plan.status();
  if (!status.ok()) *outcome.mutable_error() = wire::ToProto(status);
  report(message);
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
