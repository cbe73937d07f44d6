#include "daemon/app/process.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/os/errors.h"
#include "common/os/spawn.h"

namespace npud::daemon {
namespace {

// npud holds some descriptors of its own, and several for each client and
// worker. With too few, whichever call happens to fail would get the blame.
constexpr rlim_t kFewestDescriptors = 64;

// Returns the limit as it was.
rlimit RaiseLimit(int resource) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  setrlimit(resource, &raised);
  return limit;
}

}  // namespace

absl::StatusOr<Process> Process::Prepare(bool reloads) {
  // Or one of npud's own descriptors would be taken for a closed stderr.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
  Process process;
  process.descriptors_ = RaiseLimit(RLIMIT_NOFILE);
  if (process.descriptor_limit() < kFewestDescriptors) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the limit on open files, ", process.descriptor_limit(),
        ", is too low: npud needs at least ", kFewestDescriptors,
        ", and thousands for many clients; raise it with `ulimit -n`, "
        "LimitNOFILE= or `docker --ulimit nofile=`"));
  }
  RaiseLimit(RLIMIT_MEMLOCK);
  // If it were ignored, children would leave no exit status.
  signal(SIGCHLD, SIG_DFL);

  sigset_t handled;
  sigemptyset(&handled);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    // A blocked signal is queued even if, as under nohup, it is ignored.
    struct sigaction action;
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&handled, number);
  }
  if (reloads) sigaddset(&handled, SIGHUP);
  process.signals_.Reset(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!process.signals_.valid()) {
    return ErrnoError(errno, "cannot take signals");
  }
  // A log that nobody reads any more must not end npud.
  sigaddset(&handled, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &handled, &process.mask_);
  return process;
}

std::optional<Process::Signal> Process::ReadSignal() const {
  signalfd_siginfo info;
  if (read(signals_.get(), &info, sizeof(info)) < 0) return std::nullopt;
  return Signal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

absl::StatusOr<pid_t> Process::Spawn(const std::vector<std::string>& command,
                                     const std::string& socket) const {
  setrlimit(RLIMIT_NOFILE, &descriptors_);
  absl::StatusOr<pid_t> pid = npud::Spawn(
      command,
      {.environment = {{kSocketVariable, socket}}, .blocked_signals = mask_});
  RaiseLimit(RLIMIT_NOFILE);
  return pid;
}

}  // namespace npud::daemon
