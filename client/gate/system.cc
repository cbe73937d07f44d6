#include "client/gate/system.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <ctime>

namespace npud::gate {

int64_t MonotonicNs() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

uint64_t NewId() {
  static constinit std::atomic<uint64_t> last;
  // No program uses up ids as fast as nanoseconds pass.
  const uint64_t now = MonotonicNs();
  uint64_t seen = last;
  while (!last.compare_exchange_weak(seen, std::max(seen + 1, now))) {
  }
  return std::max(seen + 1, now);
}

void CloseOwn(int fd) { syscall(SYS_close, fd); }

void Say(std::initializer_list<std::string_view> parts) {
  char line[1024] = "npud: ";
  size_t size = std::string_view(line).size();
  for (const std::string_view part : parts) {
    const size_t count = std::min(part.size(), sizeof(line) - 1 - size);
    std::transform(part.begin(), part.begin() + count, line + size,
                   [](char c) { return (c >= 0 && c < ' ') ? '?' : c; });
    size += count;
  }
  line[size++] = '\n';

  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  const BlockedSignals blocked(pipe);
  if (TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, size)) < 0 &&
      errno == EPIPE) {
    const timespec at_once = {};
    sigtimedwait(&pipe, nullptr, &at_once);
  }
}

void Quit(int exit_code) {
  if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout);
  _exit(exit_code);
}

void KillAfter(int64_t ms) {
  sigevent event = {.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
  const itimerspec once = {.it_value = ToTimespec(ms)};
  int timer = 0;
  if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
    syscall(SYS_timer_settime, timer, 0, &once, nullptr);
}

Inode Inode::Of(int fd) {
  struct stat info;
  if (syscall(SYS_fstat, fd, &info) != 0) return {};
  return {.device = info.st_dev, .number = info.st_ino};
}

sigset_t BlockedSignals::All() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

}  // namespace npud::gate
