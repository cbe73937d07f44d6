#include "tools/npuctl/run_wait.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/status_macros.h"
#include "common/os/stop_mark.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/cells.h"
#include "tools/npuctl/daemon_link.h"
#include "tools/npuctl/terminal.h"

namespace npud::npuctl {
namespace {

// Empty if the job is not queued. It has its own connection, since the client's
// would wait for an npud that is gone, even past the job's deadline.
absl::StatusOr<std::string> ExplainWait() {
  if (IsStopping(DaemonSocketPath())) {
    return absl::StrCat("waiting: ", kStopping);
  }
  NPUD_ASSIGN_OR_RETURN(const auto link, DaemonLink::Open(absl::Seconds(2)));
  NPUD_ASSIGN_OR_RETURN(const auto status, link->Status(/*cached=*/true));
  const auto& queue = status.queue();
  const auto own = std::ranges::find_if(queue, [](const v1::Waiter& waiter) {
    return waiter.owner().uid() == geteuid() &&
           std::cmp_equal(waiter.owner().pid(), getpid());
  });
  if (own == queue.end()) return "";
  const std::string& state = status.device().state();
  return absl::StrCat("job ", own->id(), " waits for ",
                      WaitInWords(own->waiting_for(), own->kind()),
                      ", at position ", own - queue.begin() + 1, " of ",
                      queue.size(), " in the queue; ",
                      state == "ready" ? "`npuctl top` shows who holds the NPU"
                                       : "the NPU is " + state);
}

}  // namespace

absl::StatusOr<std::chrono::milliseconds> AwaitRestart(
    std::chrono::milliseconds queue_timeout) {
  const absl::Duration limit = absl::FromChrono(queue_timeout);
  const absl::Time start = absl::Now();
  absl::Duration waited;
  for (bool told = false; IsStopping(DaemonSocketPath());) {
    waited = absl::Now() - start;
    if (queue_timeout.count() > 0 && waited >= limit) {
      return absl::DeadlineExceededError(
          absl::StrCat("the job did not start within its queue timeout of ",
                       absl::FormatDuration(limit), "; ", kStopping));
    }
    if (waited > kNoticeAfter && !std::exchange(told, true)) {
      std::cerr << absl::StrCat("npuctl: waiting: ", kStopping, "\n");
    }
    absl::SleepFor(absl::Milliseconds(20));
  }
  if (queue_timeout.count() == 0) return queue_timeout;
  return queue_timeout - absl::ToChronoMilliseconds(waited);
}

absl::StatusOr<RunResult> AwaitJob(const Future& job) {
  // Until there is something to say: a running job may queue after a restart.
  std::string why;
  while (why.empty() && !job.WaitFor(absl::ToChronoNanoseconds(kNoticeAfter))) {
    why = ExplainWait().value_or("waiting for npud to answer");
  }
  if (!why.empty()) std::cerr << absl::StrCat("npuctl: ", why, "\n");
  return job.Wait();
}

}  // namespace npud::npuctl
