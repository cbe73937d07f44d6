#include "common/os/process.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"

namespace npud {

Exit Exit::FromStatus(int status) {
  return WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)}
                             : Exit{.code = WEXITSTATUS(status)};
}

std::string Exit::Describe() const {
  if (signal == 0) return absl::StrCat("exited with ", code);
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? absl::StrCat("was killed by signal ", signal)
                         : absl::StrCat("was killed by SIG", name);
}

int Exit::Imitate() const {
  if (signal == 0) return code;
  // The command has left its own core file, if any.
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  raise(signal);
  return 128 + signal;
}

std::optional<ProcessStat> ReadProcessStat(pid_t pid) {
  const std::string text =
      ReadFile(absl::StrCat("/proc/", pid, "/stat"), 4096).value_or("");
  // From the third field on. The second is a name, which may hold anything.
  const std::vector<std::string> fields =
      absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
  ProcessStat stat;
  if (fields.size() < 20 || !absl::SimpleAtoi(fields[1], &stat.parent) ||
      !absl::SimpleAtoi(fields[19], &stat.start_time)) {
    return std::nullopt;
  }
  stat.stopped = fields[0] == "T" || fields[0] == "t";
  constexpr uint32_t kExitingFlag = 4;
  uint32_t flags = 0;
  stat.exiting =
      absl::SimpleAtoi(fields[6], &flags) && (flags & kExitingFlag) != 0;
  // Other threads can outlive the first.
  stat.dead = fields[0] == "Z" && fields[17] == "1";
  return stat;
}

bool IsStopped(pid_t pid) {
  return ReadProcessStat(pid).value_or(ProcessStat()).stopped;
}

std::vector<pid_t> ListProcesses() {
  std::vector<pid_t> pids;
  std::error_code error;
  for (std::filesystem::directory_iterator it("/proc", error), end;
       !error && it != end; it.increment(error)) {
    if (pid_t pid = 0; absl::SimpleAtoi(it->path().filename().native(), &pid))
      pids.push_back(pid);
  }
  return pids;
}

}  // namespace npud
