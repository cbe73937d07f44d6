#include "daemon/executor/job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"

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
  return {
      Outcome::kDeadline,
      absl::DeadlineExceededError(absl::StrCat(
          "the job did not start within its queue timeout of ",
          absl::FormatDuration(job.deadline() - job.submitted), "; ", advice))};
}

JobEnd ContextGone(const Job& job) {
  return {Outcome::kContextGone,
          job.needs_pin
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
  if (denial == core::Denial::kNotLoaded) return ContextGone(job);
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
