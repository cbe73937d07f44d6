// What the kernel says of processes.

#ifndef NPUD_COMMON_OS_PROCESS_H_
#define NPUD_COMMON_OS_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace npud {

// How a process ended: by `signal`, or if that is 0 with `code`.
struct Exit {
  // From what waitpid gives.
  static Exit FromStatus(int status);

  // "exited with 1", "was killed by SIGSEGV".
  std::string Describe() const;
  // For a wrapper to end as its command did: returns the exit code, or dies of
  // the signal.
  int Imitate() const;

  int code = 0;
  int signal = 0;
};

struct ProcessStat {
  bool stopped = false;
  // Its first thread has begun to exit, or has.
  bool exiting = false;
  // It has exited, and only waits to be reaped.
  bool dead = false;
  pid_t parent = 0;
  // In ticks since boot. With the pid, it names one process for good.
  uint64_t start_time = 0;
};

// Nothing if there is no such process, or /proc hides it.
std::optional<ProcessStat> ReadProcessStat(pid_t pid);

// As by Ctrl-Z or a debugger, as far as /proc shows.
bool IsStopped(pid_t pid);

// Those that /proc shows.
std::vector<pid_t> ListProcesses();

}  // namespace npud

#endif  // NPUD_COMMON_OS_PROCESS_H_
