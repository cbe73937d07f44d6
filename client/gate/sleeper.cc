#include "client/gate/sleeper.h"

#include <poll.h>

#include <cerrno>

namespace npud::gate {

sigset_t Sleeper::InterruptingSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action;
    if (sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
        (action.sa_flags & SA_RESTART) == 0) {
      sigaddset(&signals, number);
    }
  }
  return signals;
}

bool Sleeper::Sleep(int64_t ms, int fd) const {
  pollfd request = {.fd = fd, .events = POLLIN};
  // Only the interrupting signals arrive here, and the others between sleeps.
  sigset_t mask = BlockedSignals::All();
  bool interruptible = false;
  for (const int number : {SIGINT, SIGTERM}) {
    if (sigismember(&interrupting_, number) == 1 &&
        sigismember(&blocked_.before(), number) == 0) {
      sigdelset(&mask, number);
      interruptible = true;
    }
  }
  const timespec time = ToTimespec(ms);
  const int result = ppoll(&request, 1, &time, interruptible ? &mask : nullptr);
  return !(interruptible && result < 0 && errno == EINTR);
}

}  // namespace npud::gate
