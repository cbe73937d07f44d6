#include "tools/npuctl/exec/relay.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/os/errors.h"

namespace npud::npuctl {
namespace {

// A terminal signals its whole process group, but tells only the session's
// leader of a hang-up.
bool ReachesTheCommand(const signalfd_siginfo& signal) {
  return signal.ssi_code == SI_KERNEL && signal.ssi_signo != SIGALRM &&
         (signal.ssi_signo != SIGHUP || getsid(0) != getpid());
}

}  // namespace

absl::StatusOr<Relay> Relay::Create() {
  // If it were ignored, the command would leave no exit status.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t taken;
  sigemptyset(&taken);
  for (const int number :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    sigaddset(&taken, number);
  }
  Relay relay;
  relay.signals_.Reset(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!relay.signals_.valid()) return ErrnoError(errno, "cannot take signals");
  sigprocmask(SIG_BLOCK, &taken, &relay.first_mask_);
  return relay;
}

std::optional<Exit> Relay::Wait(pid_t child, absl::Duration timeout,
                                int other_fd) const {
  std::array<pollfd, 2> fds = {{{signals_.get(), POLLIN}, {other_fd, POLLIN}}};
  const timespec longest = absl::ToTimespec(timeout);
  ppoll(fds.data(), fds.size(),
        timeout == absl::InfiniteDuration() ? nullptr : &longest, nullptr);
  signalfd_siginfo signal;
  while (read(signals_.get(), &signal, sizeof(signal)) > 0) {
    if (signal.ssi_signo != SIGCHLD && !ReachesTheCommand(signal))
      kill(child, static_cast<int>(signal.ssi_signo));
  }
  int status = 0;
  if (waitpid(child, &status, WNOHANG) != child) return std::nullopt;
  return Exit::FromStatus(status);
}

}  // namespace npud::npuctl
