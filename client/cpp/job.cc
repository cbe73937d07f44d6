#include "npud/job.h"

#include "absl/time/time.h"
#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "common/base/status_macros.h"

namespace npud {

const char* ToString(RunState state) {
  switch (state) {
    case RunState::kCompleted:
      return "completed";
    case RunState::kError:
      return "error";
    case RunState::kAbort:
      return "abort";
    case RunState::kTimeout:
      return "timeout";
    case RunState::kLost:
      return "lost";
    default:
      return "unknown";
  }
}

const char* ToString(ContextUse use) {
  switch (use) {
    case ContextUse::kCreated:
      return "created";
    case ContextUse::kReused:
      return "reused";
    case ContextUse::kReloaded:
      return "reloaded";
    default:
      return "unknown";
  }
}

const char* ToString(Blame blame) {
  switch (blame) {
    case Blame::kCertain:
      return "certain";
    case Blame::kPossible:
      return "possible";
    default:
      return "none";
  }
}

absl::StatusOr<RunResult> Future::Wait() const {
  if (!job_) {
    return absl::InvalidArgumentError(
        "this npud::Future is empty; get one from Submit");
  }
  if (!job_->finished.HasBeenNotified()) {
    NPUD_RETURN_IF_ERROR(client::CheckNotForked());
    job_->finished.WaitForNotification();
  }
  return job_->outcome;
}

bool Future::WaitFor(std::chrono::nanoseconds timeout) const {
  // In the first two cases, Wait() has its error ready.
  return !job_ || !client::CheckNotForked().ok() ||
         job_->finished.WaitForNotificationWithTimeout(
             absl::FromChrono(timeout));
}

void Future::Cancel() const {
  if (!job_ || job_->finished.HasBeenNotified()) return;
  if (const auto connection = job_->connection.lock()) {
    connection->Cancel(job_->tag);
  }
}

}  // namespace npud
