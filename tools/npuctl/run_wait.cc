#include "tools/npuctl/run_wait.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tools/npuctl/cells.h"

namespace npud::npuctl {
namespace {

// As for a gated program.
constexpr std::chrono::seconds kNoticeAfter(2);

void ExplainWait(const DaemonStatus& status) {
  const auto own = std::ranges::find_if(status.queue, [](const auto& waiter) {
    return waiter.owner.uid == geteuid() &&
           std::cmp_equal(waiter.owner.pid, getpid());
  });
  if (own == status.queue.end()) return;
  std::cerr << absl::StrCat("npuctl: job ", own->id, " waits for ",
                            WaitInWords(own->waiting_for, own->kind),
                            ", at position ", own - status.queue.begin() + 1,
                            " of ", status.queue.size(), " in the queue; ",
                            status.device.state == "ready"
                                ? "`npuctl top` shows who holds the NPU"
                                : "the NPU is " + status.device.state,
                            "\n");
}

}  // namespace

absl::StatusOr<RunResult> AwaitAloud(const Client& client, const Future& job) {
  if (!job.WaitFor(kNoticeAfter)) {
    if (const auto status = client.GetStatus(); status.ok())
      ExplainWait(*status);
  }
  return job.Wait();
}

}  // namespace npud::npuctl
