#include "common/loop/child.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "common/base/status_macros.h"
#include "common/os/errors.h"

namespace npud {

absl::StatusOr<std::unique_ptr<Child>> Child::Adopt(EventLoop& loop, pid_t pid,
                                                    ExitHandler on_exit) {
  std::unique_ptr<Child> child(new Child(pid));
  child->pidfd_.Reset(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!child->pidfd_.valid()) {
    return ErrnoError(errno, "cannot watch a child process");
  }
  NPUD_ASSIGN_OR_RETURN(
      child->watch_,
      loop.Watch(child->pidfd_.get(), EPOLLIN,
                 [self = child.get(), on_exit = std::move(on_exit)] {
                   on_exit(self->Reap());
                 }));
  return child;
}

Child::~Child() {
  if (reaped_) return;
  Signal(SIGKILL);
  if (!pidfd_.valid() || AwaitExit(absl::Seconds(3))) Reap();
}

bool Child::AwaitExit(absl::Duration patience) const {
  const timespec timeout = absl::ToTimespec(patience);
  pollfd exited = {.fd = pidfd_.get(), .events = POLLIN};
  return ppoll(&exited, 1, &timeout, nullptr) > 0;
}

void Child::Signal(int signal) const {
  if (!reaped_) kill(pid_, signal);
}

Exit Child::Reap() {
  watch_ = {};
  reaped_ = true;
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  return Exit::FromStatus(status);
}

}  // namespace npud
