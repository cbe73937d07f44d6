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
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/waiter.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/generation.h"
#include "common/base/labels.h"
#include "common/base/power_modes.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/exec/keeper.h"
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

// 0 for no limit.
absl::StatusOr<int64_t> MaxHoldMs(const ExecOptions& options) {
  if (options.max_hold.empty()) return 0;
  NPUD_ASSIGN_OR_RETURN(
      const absl::Duration time,
      npuctl::ForFlag("--max-hold", ParseTime(options.max_hold)));
  const int64_t ms = std::max<int64_t>(absl::ToInt64Milliseconds(time), 1);
  return ms < gate::kLongestTimeoutMs ? ms : 0;
}

bool Reserves(const ExecOptions& options) {
  return options.contexts || options.exclusive;
}

bool HasMaxHold(const ExecOptions& options) {
  return MaxHoldMs(options).value_or(0) > 0;
}

absl::Status CheckUsage(const ExecOptions& options) {
  if (options.command.empty()) {
    return absl::InvalidArgumentError(
        "no command; write `npuctl exec [FLAGS] -- COMMAND...`");
  }
  if (options.contexts.value_or(1) < 1) {
    return absl::InvalidArgumentError("--contexts must be 1 or more");
  }
  int priority = options.priority.value_or(0);
  const char* inherited = std::getenv(gate::kPriorityVariable);
  const bool inherits =
      !options.priority && inherited != nullptr && *inherited != '\0';
  if ((inherits && !absl::SimpleAtoi(inherited, &priority)) ||
      std::abs(int64_t{priority}) > gate::kHighestPriority) {
    return absl::InvalidArgumentError(
        absl::StrCat(inherits ? gate::kPriorityVariable : "--priority",
                     " must be a number from -2 to 2"));
  }
  if (!options.power_mode.empty() && !options.exclusive) {
    return absl::InvalidArgumentError(
        "a power mode holds for the whole NPU; add --exclusive");
  }
  NPUD_RETURN_IF_ERROR(MaxHoldMs(options).status());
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

// Puts a scope of this command's own ahead of those that it is in.
absl::Status OpenScope(uint64_t id, int64_t max_hold_ms) {
  // With all its digits, it is part of no other.
  std::vector<gate::Scope> scopes = {{id | uint64_t{1} << 63, max_hold_ms}};
  for (const gate::Scope& outer : gate::ReadSettings().scopes) {
    if (outer.id != 0) scopes.push_back(outer);
  }
  if (scopes.size() > gate::kMostScopes) {
    // Without a limit, it only helps its keeper to find orphans.
    const auto spare = std::ranges::find(scopes.begin() + 1, scopes.end(), 0,
                                         &gate::Scope::max_hold_ms);
    if (spare == scopes.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("this command is inside ", gate::kMostScopes,
                       " others with --max-hold; nest them less deeply"));
    }
    scopes.erase(spare);
  }
  std::string text;
  for (const gate::Scope& scope : scopes)
    absl::StrAppend(&text, scope.id, ":", scope.max_hold_ms, ",");
  return Set(gate::kScopesVariable, text);
}

// What the flags leave open comes from an outer `npuctl exec`, if there is one.
absl::Status DescribeCommand(const ExecOptions& options) {
  struct {
    std::array<char, 16> token;
    uint64_t scope;
  } random;
  if (getentropy(&random, sizeof(random)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random bytes");
  }
  NPUD_RETURN_IF_ERROR(SetIfEmpty(
      kCommandVariable,
      absl::BytesToHexString({random.token.data(), random.token.size()})));
  std::string label = InheritLabel(options.label, gate::kLabelBytes);
  if (label.empty()) {
    label =
        Printable(absl::StrJoin(options.command, " "), gate::kLabelBytes - 3);
    NPUD_RETURN_IF_ERROR(Set(kDefaultLabelVariable, label));
  }
  // An inherited one stays as it is, for scripts that pass it to `report`.
  NPUD_RETURN_IF_ERROR(options.label.empty() ? SetIfEmpty(kLabelVariable, label)
                                             : Set(kLabelVariable, label));
  NPUD_RETURN_IF_ERROR(
      SetMs(gate::kTimeoutVariable, "--timeout", options.timeout));
  NPUD_RETURN_IF_ERROR(
      SetMs(gate::kIdleAfterVariable, "--idle-after", options.idle_after));
  if (options.priority) {
    NPUD_RETURN_IF_ERROR(
        Set(gate::kPriorityVariable, absl::StrCat(*options.priority)));
  }
  if (options.probe) NPUD_RETURN_IF_ERROR(Set(gate::kProbeVariable, "1"));
  if (Reserves(options)) NPUD_RETURN_IF_ERROR(Set(gate::kFirmVariable, "1"));
  NPUD_ASSIGN_OR_RETURN(const int64_t max_hold_ms, MaxHoldMs(options));
  if (Reserves(options) || max_hold_ms > 0)
    NPUD_RETURN_IF_ERROR(OpenScope(random.scope, max_hold_ms));
  // The command may change its directory.
  std::error_code error;
  const auto socket = std::filesystem::absolute(DaemonSocketPath(), error);
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot find the socket");
  return Set(kSocketVariable, socket);
}

// Waits for what the command must have before it starts. Returns an exit code.
int Reserve(const ExecOptions& options) {
  if (!Reserves(options) && options.require.empty() && !HasMaxHold(options))
    return kExitOk;
  using Type = gate::Request::Type;
  const gate::Settings settings = gate::ReadSettings();
  gate::Waiter waiter(settings);
  const auto ask = [&](Type type, int count, const gate::Terms& terms = {}) {
    switch (waiter.Ask(type, gate::NewId(), count, terms)) {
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
  const std::optional<uint8_t> power_mode = PowerModeNamed(options.power_mode);
  if ((power_mode || HasMaxHold(options)) &&
      (waiter.reply().traits & gate::Reply::kScopes) == 0) {
    return Fail(kExitNoDaemon,
                "the running npud is too old for --max-hold and --power-mode; "
                "upgrade npud and restart it");
  }
  // Separate bookings, because exclusivity can outlast the command's process.
  if (options.exclusive) {
    const gate::Terms terms = {.power_mode = power_mode ? *power_mode : -1};
    if (const int code = ask(Type::kExclude, 0, terms); code != kExitOk)
      return code;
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
  return Reserve(options);
}

int Exec(const ExecOptions& options) {
  if (const absl::Status status = CheckUsage(options); !status.ok()) {
    return Fail(status);
  }
  if (gate::ReadSettings().disabled) return Become(options.command);
  if (const absl::Status status = PrepareGate(options); !status.ok()) {
    return Fail(status);
  }
  const uint64_t scope = gate::ReadSettings().scopes.front().id;
  // Only a parent can choose the exit code.
  const bool stays = HasMaxHold(options);
  const auto start = [&] {
    if (const int code = Reserve(options); code != kExitOk) return code;
    if (Reserves(options) && !stays) {
      // Without one, npud can still take the reservation back.
      npuctl::StartKeeper(scope).IgnoreError();
    }
    return Become(options.command);
  };
  return stays ? npuctl::KeepChild(scope, start) : start();
}

}  // namespace npud
