#include "daemon/events/job_event.h"

#include <string>
#include <utility>

#include "common/base/text.h"
#include "daemon/loop/event_loop.h"

namespace npud {
namespace {

constexpr size_t kMaxDetailBytes = 512;

Outcome OutcomeOf(v1::RunState state) {
  switch (state) {
    case v1::RUN_STATE_COMPLETED:
      return Outcome::kCompleted;
    case v1::RUN_STATE_ABORT:
      return Outcome::kAbort;
    case v1::RUN_STATE_TIMEOUT:
      return Outcome::kTimeout;
    case v1::RUN_STATE_LOST:
      return Outcome::kLost;
    default:
      return Outcome::kError;
  }
}

Outcome OutcomeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnavailable:
      return Outcome::kCancelled;
    case absl::StatusCode::kDeadlineExceeded:
      return Outcome::kDeadline;
    case absl::StatusCode::kInternal:
      return Outcome::kSick;
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kFailedPrecondition:
      return Outcome::kContextGone;
    case absl::StatusCode::kAborted:
      return Outcome::kError;
    default:
      return Outcome::kRejected;
  }
}

}  // namespace

void RecordJob(EventLog& log, const Origin& origin, absl::Time start,
               const absl::StatusOr<v1::JobResult>& result) {
  Event event = {.type = EventType::kJob,
                 .start = start,
                 .end = EventLoop::Now(),
                 .origin = origin};
  if (result.ok()) {
    const v1::Timing& timing = result->timing();
    event.kind = result->context() == v1::CONTEXT_USE_REUSED ? "warm" : "cold";
    event.outcome = OutcomeOf(result->state());
    event.count = 1;
    event.queue = absl::Nanoseconds(timing.queue_ns());
    event.load = absl::Nanoseconds(timing.load_ns());
    event.sync = absl::Nanoseconds(timing.sync_ns());
    event.npu = absl::Nanoseconds(timing.npu_ns());
    event.detail = Printable(result->detail(), kMaxDetailBytes);
  } else {
    event.kind = "job";
    event.outcome = OutcomeOf(result.status().code());
    event.queue = event.end - start;
    event.detail =
        Printable(std::string(result.status().message()), kMaxDetailBytes);
  }
  log.Record(std::move(event));
}

}  // namespace npud
