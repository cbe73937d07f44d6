#include "tools/npuctl/exec/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "absl/time/time.h"
#include "client/gate/link.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "common/gate/protocol.h"
#include "common/os/errors.h"
#include "common/os/unique_fd.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/exec/process_tree.h"
#include "tools/npuctl/exec/relay.h"

namespace npud::npuctl {
namespace {

using gate::Link;
using gate::Reply;

// How often to look for an npud that is away, or has no room.
constexpr int kRetryMs = 250;

// Stays connected to npud, across its restarts.
class Watch {
 public:
  Watch(uint64_t scope, pid_t command)
      : scope_(scope), command_(command, scope) {}

  // Connects if need be, and returns how long to wait for fd() at most.
  absl::Duration Prepare() {
    if (link_.fd() < 0 && gate::MonotonicMs() >= retry_at_ms_) {
      retry_at_ms_ = gate::MonotonicMs() + kRetryMs;
      link_.Tell(gate::Request::Type::kWatch, scope_);
    }
    return link_.fd() < 0 ? absl::Milliseconds(kRetryMs)
                          : absl::InfiniteDuration();
  }
  int fd() const { return link_.fd(); }

  // Does what npud has sent. Returns the exit code once it has ended the
  // command. A keeper that is not its parent cannot choose that code, so it
  // leaves the first process no chance to exit with 0.
  std::optional<int> Serve(bool is_parent) {
    while (true) {
      Reply reply;
      const Link::Received received = link_.Receive(reply);
      if (received == Link::Received::kNothing) return std::nullopt;
      const bool ends = reply.type == Reply::Type::kEnd;
      if (received != Link::Received::kReply ||
          (!ends && reply.type != Reply::Type::kNotice)) {
        link_.Close();
        return std::nullopt;
      }
      // The words come first, since a reader may leave with the command. They
      // must not keep it alive, on a pipe that nobody reads.
      pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
      if (poll(&output, 1, kRetryMs) > 0)
        gate::Say({gate::GetText(reply.text)});
      if (!ends) continue;
      command_.End(/*kill_first=*/!is_parent);
      return reply.exit_code;
    }
  }

 private:
  const uint64_t scope_;
  ProcessTree command_;
  const gate::Settings settings_ = gate::ReadSettings();
  Link link_{settings_};
  int64_t retry_at_ms_ = 0;
};

[[noreturn]] void KeepParent(Watch& watch, int parent_pidfd) {
  const gate::BlockedSignals blocked(gate::BlockedSignals::All());
  setsid();
  prctl(PR_SET_NAME, "npud-keeper");
  // It must keep neither a pipe nor a lock of the command's open.
  dup2(parent_pidfd, STDIN_FILENO);
  close(STDOUT_FILENO);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  while (true) {
    const bool retries = watch.Prepare() != absl::InfiniteDuration();
    std::array<pollfd, 2> fds = {
        {{STDIN_FILENO, POLLIN}, {watch.fd(), POLLIN}}};
    poll(fds.data(), fds.size(), retries ? kRetryMs : -1);
    if (watch.Serve(/*is_parent=*/false) || fds[0].revents != 0) _exit(0);
  }
}

}  // namespace

int KeepChild(uint64_t scope, absl::FunctionRef<int()> command) {
  const absl::StatusOr<Relay> relay = Relay::Create();
  if (!relay.ok()) return Fail(relay.status());
  const pid_t keeper = getpid();
  const pid_t child = fork();
  if (child < 0) return Fail(ErrnoError(errno, "cannot start the command"));
  if (child == 0) {
    // Whoever kills npuctl means the command, as without a keeper.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper) raise(SIGKILL);
    sigprocmask(SIG_SETMASK, &relay->first_mask(), nullptr);
    _exit(command());
  }
  Watch watch(scope, child);
  while (true) {
    const absl::Duration timeout = watch.Prepare();
    const std::optional<Exit> exit = relay->Wait(child, timeout, watch.fd());
    if (const std::optional<int> code = watch.Serve(/*is_parent=*/true))
      return *code;
    if (exit) return exit->Imitate();
  }
}

absl::Status StartKeeper(uint64_t scope) {
  Watch watch(scope, getpid());
  const UniqueFd self(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
  // A fork whose end sends no signal, which also hides it from wait().
  const long pid = self.valid() ? syscall(SYS_clone, 0, 0, 0, 0, 0) : -1;
  if (pid < 0) return ErrnoError(errno, "cannot start the command's keeper");
  if (pid == 0) KeepParent(watch, self.get());
  return absl::OkStatus();
}

}  // namespace npud::npuctl
