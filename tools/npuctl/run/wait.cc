#include "tools/npuctl/run/wait.h"

#include <unistd.h>

#include <algorithm>
#include <future>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/stopping_file.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

std::string ExplainSilence() {
  return MayBeStopping(DaemonSocketPath())
             ? absl::StrCat("waiting: ", kStopping)
             : "waiting for npud to answer";
}

// Empty if the job is running as usual. It has its own connection, since the
// client's would wait for an npud that is gone, even past the job's deadline.
absl::StatusOr<std::string> ExplainWait() {
  NPUD_ASSIGN_OR_RETURN(const auto link, DaemonLink::Open(absl::Seconds(2)));
  NPUD_ASSIGN_OR_RETURN(const auto status, link->Status(/*cached=*/true));
  const auto& queue = status.queue();
  const auto own = std::ranges::find_if(queue, [](const v1::Waiter& waiter) {
    return waiter.owner().uid() == geteuid() &&
           std::cmp_equal(waiter.owner().pid(), getpid());
  });
  const std::string& state = status.device().state();
  if (own == queue.end()) {
    return state == "sick" ? "the job cannot end while its run may still "
                             "write, and the NPU is sick: " +
                                 Printable(status.device().diagnosis())
                           : "";
  }
  return absl::StrCat("job ", own->id(), " waits for ",
                      WaitInWords(own->waiting_for(), own->kind()),
                      ", at position ", own - queue.begin() + 1, " of ",
                      queue.size(), " in the queue; ",
                      state == "ready" ? "`npuctl top` shows who holds the NPU"
                                       : "the NPU is " + state);
}

}  // namespace

absl::StatusOr<Client> AwaitDaemon(const ClientOptions& options,
                                   std::chrono::milliseconds queue_timeout) {
  const auto start = std::chrono::steady_clock::now();
  std::packaged_task connect([options] { return Client::Connect(options); });
  auto client = connect.get_future();
  try {
    std::thread(std::move(connect)).detach();
  } catch (const std::system_error& error) {
    return ThreadError(error);
  }
  const auto connected_after = [&](auto time) {
    return client.wait_until(start + time) == std::future_status::ready;
  };
  if (connected_after(absl::ToChronoMilliseconds(kNoticeAfter)))
    return client.get();
  Say(ExplainSilence());
  if (queue_timeout.count() == 0 || connected_after(queue_timeout))
    return client.get();
  return absl::DeadlineExceededError(
      absl::StrCat("the job did not start within its queue timeout of ",
                   absl::FormatDuration(absl::FromChrono(queue_timeout)),
                   "; see `systemctl status npud`"));
}

absl::StatusOr<RunResult> AwaitJob(const Future& job) {
  // Until there is something to say: a running job may queue after a restart.
  std::string why;
  while (why.empty() && !job.WaitFor(absl::ToChronoNanoseconds(kNoticeAfter))) {
    why = ExplainWait().value_or(ExplainSilence());
  }
  if (!why.empty()) Say(why);
  return job.Wait();
}

}  // namespace npud::npuctl
