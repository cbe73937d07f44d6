#include "daemon/executor/job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {

JobEnd Cancelled(absl::Status error) {
  return {Outcome::kCancelled, std::move(error)};
}

JobEnd Rejected(absl::Status error) {
  return {Outcome::kRejected, std::move(error)};
}

JobEnd Sick(const std::string& message) {
  return {Outcome::kSick, absl::InternalError(message)};
}

JobEnd Overdue(const Job& job, const Arbiter& arbiter) {
  const char* advice =
      "see who holds the NPU with `npuctl status`, or allow it longer";
  if (arbiter.watcher().Draining()) {
    advice = "a drain holds it back until `npuctl resume`";
  } else if (job.request.kind == core::Kind::kPinned) {
    advice =
        "pins are limited, so see who holds them and the NPU with `npuctl "
        "status`, or allow it longer";
  }
  return {Outcome::kDeadline,
          absl::DeadlineExceededError(absl::StrCat(
              "the job did not start within its queue timeout of ",
              absl::FormatDuration(job.queue_timeout), "; ", advice))};
}

JobEnd ContextGone(const Leg& leg) {
  return {Outcome::kContextGone,
          leg.needs_pin
              ? absl::DataLossError(
                    "state lost: the pinned context was destroyed, by an "
                    "exclusive command, a drain, a failed run, a fault of the "
                    "device or its worker's death; evict the kernel or load it "
                    "again to start afresh")
              : absl::FailedPreconditionError(
                    "the kernel's context was evicted; run without "
                    "only_if_loaded to reload it, or pin the kernel")};
}

JobEnd Denied(core::Denial denial, const Job& job, const Arbiter& arbiter) {
  if (denial == core::Denial::kNotLoaded) return ContextGone(job.leg());
  if (denial == core::Denial::kSick)
    return Sick("the NPU is sick: " + arbiter.watcher().Diagnosis());
  if (denial != core::Denial::kTooManyPins) return Overdue(job, arbiter);
  const int budget = arbiter.scheduler().budget();
  const int unpinned = arbiter.scheduler().policy().unpinned_slots;
  return Rejected(absl::ResourceExhaustedError(absl::StrCat(
      "too many pinned contexts: all clients together may pin ",
      std::max(0, budget - unpinned), ", the budget of ", budget, " less ",
      unpinned, "; release a pinned kernel, or load this one unpinned")));
}

JobEnd AfterLeg(const Job& job, JobEnd leg) {
  if (!job.begun()) return leg;
  const JobEnd& before = job.so_far;
  if (!leg.ran()) {
    JobEnd end = before;
    end.outcome = Outcome::kError;
    end.result.set_state(v1::RUN_STATE_ERROR);
    end.result.set_detail(
        wire::BrokenOff(job.leg().run, std::string(leg.error.message())));
    return end;
  }
  leg.contexts.insert(leg.contexts.begin(), before.contexts.begin(),
                      before.contexts.end());
  // Its legs have cost one another the tile state.
  leg.epoch = 0;
  v1::JobResult& result = leg.result;
  if (before.result.context() == v1::CONTEXT_USE_CREATED)
    result.set_context(v1::CONTEXT_USE_CREATED);
  for (const std::string& warning : before.result.warnings()) {
    if (std::ranges::count(result.warnings(), warning) == 0)
      result.add_warnings(warning);
  }
  v1::Timing& sum = *result.mutable_timing();
  const v1::Timing& earlier = before.result.timing();
  sum.set_queue_ns(sum.queue_ns() + earlier.queue_ns());
  sum.set_load_ns(sum.load_ns() + earlier.load_ns());
  sum.set_sync_ns(sum.sync_ns() + earlier.sync_ns());
  sum.set_npu_ns(sum.npu_ns() + earlier.npu_ns());
  return leg;
}

Event JobEvent(const Origin& origin, absl::Time submitted, absl::Time now,
               const JobEnd& end) {
  constexpr size_t kMaxDetailBytes = 512;
  Event event = {.type = EventType::kJob,
                 .start = submitted,
                 .end = now,
                 .origin = origin,
                 .kind = "job",
                 .outcome = end.outcome,
                 .queue = now - submitted};
  event.detail = Printable(
      end.ran() ? end.result.detail() : std::string(end.error.message()),
      kMaxDetailBytes);
  if (!end.ran()) return event;
  const v1::Timing& timing = end.result.timing();
  event.kind = end.result.context() == v1::CONTEXT_USE_REUSED ? "warm" : "cold";
  event.count = 1;
  event.queue = absl::Nanoseconds(timing.queue_ns());
  event.load = absl::Nanoseconds(timing.load_ns());
  event.sync = absl::Nanoseconds(timing.sync_ns());
  event.npu = absl::Nanoseconds(timing.npu_ns());
  return event;
}

}  // namespace npud::daemon
