#include "tools/npusim/launcher/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "tools/npusim/model/layout.h"

namespace npud::sim {
namespace {

// Adds `item` to a list in the environment, unless it is there.
void Append(const char* variable, const std::string& item) {
  const char* value = std::getenv(variable);
  const std::string list = value == nullptr ? "" : value;
  if (absl::StrContains(":" + list + ":", ":" + item + ":")) return;
  setenv(variable, (list.empty() ? item : list + ":" + item).c_str(), 1);
}

}  // namespace

absl::Status Preload(const Machine& machine) {
  NPUD_ASSIGN_OR_RETURN(auto library, InstalledPath("lib/npud/libnpusim.so"));
  if (access(library.c_str(), R_OK) != 0) {
    return absl::ErrnoToStatus(
        errno, absl::StrCat("npusim is not fully installed: cannot read ",
                            Quoted(library.native())));
  }
  if (absl::StrContains(library.native(), ':')) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot preload ", Quoted(library.native()),
                     "; install npusim where the path has no colon"));
  }
  // LD_PRELOAD cannot hold a space, but the search path can.
  if (absl::StrContains(library.native(), ' ')) {
    Append("LD_LIBRARY_PATH", library.parent_path());
    library = library.filename();
  }
  // Last, because it takes the kernel's place below every other preload.
  Append("LD_PRELOAD", library);
  Append("ASAN_OPTIONS", "verify_asan_link_order=0");
  setenv(kRootVariable, machine.root.c_str(), 1);
  if (!machine.device->identity().coherent) {
    setenv("Debug.force_driver_sync", "true", 1);
  }
  return absl::OkStatus();
}

void Become(char** command) {
  execvp(command[0], command);
  const int error = errno;
  std::cerr << "npusim: cannot run " << Quoted(command[0]) << ": "
            << std::strerror(error) << "\n";
  _exit(error == ENOENT ? kExitNoSuchCommand : kExitCannotExecute);
}

absl::StatusOr<int> Supervise(char** command) {
  sigset_t watched, previous;
  sigfillset(&watched);
  for (const int job_control : {SIGTSTP, SIGTTIN, SIGTTOU}) {
    sigdelset(&watched, job_control);
  }
  sigprocmask(SIG_BLOCK, &watched, &previous);
  // If the caller ignores SIGCHLD, the child's status would be lost.
  const sighandler_t on_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &previous, nullptr);
    Become(command);
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info;
    const int number = sigwaitinfo(&watched, &info);
    // The terminal's keys reach the child directly.
    const bool typed =
        (number == SIGINT || number == SIGQUIT) && info.si_code == SI_KERNEL;
    if (number > 0 && number != SIGCHLD && !typed) kill(child, number);
  }
  return status;
}

void ExitLike(int wait_status) {
  if (WIFEXITED(wait_status)) std::exit(WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // Any core file should be the command's.
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  std::exit(128 + number);
}

}  // namespace npud::sim
