#include "daemon/app/recovery_unit.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/unix_socket.h"

namespace npud::daemon {
namespace {

std::string ShellWord(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

}  // namespace

absl::StatusOr<std::string> RecoveryRequestCommand(const std::string& socket) {
  NPUD_ASSIGN_OR_RETURN(const auto npud, InstalledPath("bin/npud"));
  return absl::StrCat("exec ", ShellWord(npud),
                      " --request-recovery --recovery-socket ",
                      ShellWord(socket));
}

absl::StatusOr<int> RequestRecovery(const std::string& socket) {
  const auto connection = ConnectToDaemon(socket, SOCK_STREAM);
  if (!connection.ok()) {
    return absl::UnavailableError(
        "cannot reach the recovery service at " + Quoted(socket) +
        "; run `systemctl start npud-recovery.socket`");
  }
  uint8_t code = 0;
  if (TEMP_FAILURE_RETRY(read(connection->get(), &code, 1)) == 1) return code;
  return absl::UnavailableError(
      "the recovery service gave no answer; see `journalctl -u "
      "'npud-recovery@*'`");
}

absl::StatusOr<int> RunRecovery(const std::string& command) {
  if (command.empty()) {
    return absl::FailedPreconditionError("no recovery-command is set");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // The command must not read what npud's user might send.
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const std::array<const char*, 4> words = {"sh", "-c", command.c_str(),
                                            nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/bin/sh", &actions, nullptr,
                                const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start a shell");
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  const uint8_t code =
      WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  send(STDIN_FILENO, &code, 1, MSG_NOSIGNAL);
  return code;
}

}  // namespace npud::daemon
