#include "daemon/app/recovery_unit.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/spawn.h"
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
  // The command must not read what npud's user might send.
  const SpawnOptions options = {
      .program = "/bin/sh",
      .descriptors = {{STDIN_FILENO, SpawnOptions::kNull}},
      .close_others = true};
  NPUD_ASSIGN_OR_RETURN(const pid_t pid, Spawn({"sh", "-c", command}, options));
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  const uint8_t code =
      WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  send(STDIN_FILENO, &code, 1, MSG_NOSIGNAL);
  return code;
}

}  // namespace npud::daemon
