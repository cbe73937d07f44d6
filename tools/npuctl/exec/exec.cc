#include "tools/npuctl/exec/exec.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/waiter.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/generation.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/exec/preload.h"

namespace npud {
namespace {

int Fail(int exit_code, const std::string& message) {
  std::cerr << absl::StrCat("npuctl: ", message, "\n");
  return exit_code;
}

int Fail(const absl::Status& status) {
  return Fail(absl::IsUnavailable(status)        ? kExitNoDaemon
              : absl::IsPermissionDenied(status) ? kExitNoPermission
                                                 : kExitRefused,
              std::string(status.message()));
}

absl::StatusOr<int64_t> ParseMs(const char* flag, const std::string& text) {
  NPUD_ASSIGN_OR_RETURN(const absl::Duration time,
                        npuctl::ForFlag(flag, ParseTimeOrZero(text)));
  return std::min(absl::ToInt64Milliseconds(time), gate::kLongestTimeoutMs);
}

absl::Status CheckUsage(const ExecOptions& options) {
  if (options.command.empty()) {
    return absl::InvalidArgumentError(
        "no command; write `npuctl exec [FLAGS] -- COMMAND...`");
  }
  if (options.contexts.value_or(1) < 1) {
    return absl::InvalidArgumentError("--contexts must be 1 or more");
  }
  if (!options.timeout.empty())
    NPUD_RETURN_IF_ERROR(ParseMs("--timeout", options.timeout).status());
  if (!options.idle_after.empty())
    NPUD_RETURN_IF_ERROR(ParseMs("--idle-after", options.idle_after).status());
  return absl::OkStatus();
}

absl::Status Set(const char* name, const std::string& value) {
  if (setenv(name, value.c_str(), 1) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot set the environment");
}

absl::Status SetIfEmpty(const char* name, const std::string& value) {
  const char* old = std::getenv(name);
  return old != nullptr && *old != '\0' ? absl::OkStatus() : Set(name, value);
}

absl::Status SetMs(const char* name, const char* flag,
                   const std::string& text) {
  if (text.empty()) return absl::OkStatus();
  NPUD_ASSIGN_OR_RETURN(const int64_t ms, ParseMs(flag, text));
  return Set(name, absl::StrCat(ms));
}

// What the flags leave open comes from an outer `npuctl exec`, if there is one.
absl::Status DescribeCommand(const ExecOptions& options) {
  std::array<char, 16> token;
  if (getentropy(token.data(), token.size()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random bytes");
  }
  NPUD_RETURN_IF_ERROR(SetIfEmpty(
      kCommandVariable, absl::BytesToHexString({token.data(), token.size()})));
  if (!options.label.empty()) {
    NPUD_RETURN_IF_ERROR(Set(kLabelVariable, options.label));
  }
  NPUD_RETURN_IF_ERROR(SetIfEmpty(
      kLabelVariable,
      Printable(absl::StrJoin(options.command, " "), gate::kLabelBytes - 3)));
  NPUD_RETURN_IF_ERROR(
      SetMs(gate::kTimeoutVariable, "--timeout", options.timeout));
  NPUD_RETURN_IF_ERROR(
      SetMs(gate::kIdleAfterVariable, "--idle-after", options.idle_after));
  if (options.contexts || options.exclusive)
    NPUD_RETURN_IF_ERROR(Set(gate::kFirmVariable, "1"));
  // The command may change its directory.
  std::error_code error;
  const auto socket = std::filesystem::absolute(DaemonSocketPath(), error);
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot find the socket");
  return Set(kSocketVariable, socket);
}

// Waits for what the command must have before it starts. Returns an exit code.
int Reserve(const ExecOptions& options) {
  using Type = gate::Request::Type;
  const gate::Settings settings = gate::ReadSettings();
  gate::Waiter waiter(settings);
  const auto ask = [&](Type type, int count) {
    switch (waiter.Ask(type, gate::NewId(), count)) {
      case gate::Waiter::Outcome::kGranted:
        return kExitOk;
      case gate::Waiter::Outcome::kFailed:
        return waiter.reply().exit_code;
      default:
        return kExitNoDaemon;
    }
  };

  if (const int code = ask(Type::kHello, 0); code != kExitOk) return code;
  const char* generation =
      GenerationName(static_cast<Generation>(waiter.reply().generation));
  if (!options.require.empty() && options.require != generation) {
    return Fail(kExitRefused,
                absl::StrCat("the command requires ", options.require,
                             ", but this machine's NPU is ", generation));
  }
  if (const int budget = waiter.reply().budget; options.contexts > budget) {
    return Fail(kExitRefused, absl::StrCat("--contexts ", *options.contexts,
                                           " is more than npud's budget of ",
                                           budget, "; ask for at most that"));
  }
  // Separate bookings, because exclusivity can outlast the command's process.
  if (options.exclusive) {
    if (const int code = ask(Type::kExclude, 0); code != kExitOk) return code;
  }
  return options.contexts ? ask(Type::kReserve, *options.contexts) : kExitOk;
}

int Become(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  return Fail(error == ENOENT ? kExitNoSuchCommand : kExitCannotExecute,
              absl::StrCat("cannot run ", Quoted(command[0]), ": ",
                           std::strerror(error)));
}

}  // namespace

absl::Status PrepareGate(const ExecOptions& options) {
  NPUD_RETURN_IF_ERROR(DescribeCommand(options));
  // Connecting waits for nothing, even while npud is busy or stopped.
  const std::string path = DaemonSocketPath();
  absl::Status status =
      ConnectToDaemon(path + kGateSocketSuffix, SOCK_SEQPACKET).status();
  if (status.ok()) return PreloadGate();
  // If the socket that the user named fails too, its message is the clearer.
  NPUD_RETURN_IF_ERROR(ConnectToDaemon(path, SOCK_STREAM).status());
  return status;
}

int PrepareCommand(const ExecOptions& options) {
  if (const absl::Status status = PrepareGate(options); !status.ok()) {
    return Fail(status);
  }
  return options.contexts || options.exclusive || !options.require.empty()
             ? Reserve(options)
             : kExitOk;
}

int Exec(const ExecOptions& options) {
  if (const absl::Status status = CheckUsage(options); !status.ok()) {
    return Fail(status);
  }
  if (gate::ReadSettings().disabled) return Become(options.command);
  const int code = PrepareCommand(options);
  return code == kExitOk ? Become(options.command) : code;
}

}  // namespace npud
