#include "npud/job.h"

#include <algorithm>

#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "common/base/status_macros.h"

namespace npud {
namespace {

// A connection ends all its jobs before it goes.
bool Await(client::PendingJob& job, client::Clock::time_point deadline) {
  if (!job.done) {
    if (const auto connection = job.connection.lock())
      connection->dispatcher().Await(job, deadline);
  }
  return job.done && AwaitLent(job, deadline);
}

}  // namespace

absl::StatusOr<RunResult> Future::Wait() const {
  if (!job_) {
    return absl::InvalidArgumentError(
        "this npud::Future is empty; get one from Submit");
  }
  if (!job_->done) NPUD_RETURN_IF_ERROR(client::CheckNotForked());
  Await(*job_, client::kNever);
  return job_->outcome;
}

bool Future::WaitFor(std::chrono::nanoseconds timeout) const {
  // Wait() then has its error ready.
  if (!job_ || !client::CheckNotForked().ok()) return true;
  const auto now = client::Clock::now();
  return Await(*job_, now + std::clamp(timeout, {}, client::kNever - now));
}

void Future::Cancel() const {
  if (!job_ || job_->done || !client::CheckNotForked().ok()) return;
  if (const auto connection = job_->connection.lock()) {
    connection->dispatcher().Cancel(*job_);
  }
}

}  // namespace npud
