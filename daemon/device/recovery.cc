#include "daemon/device/recovery.h"

#include <spawn.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/base/text.h"

namespace npud::daemon {
namespace {

constexpr absl::Duration kTimeout = absl::Minutes(2);

absl::StatusOr<pid_t> SpawnShell(const std::string& command) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  const std::array<const char*, 4> words = {"sh", "-c", command.c_str(),
                                            nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/bin/sh", nullptr, &attributes,
                                const_cast<char**>(words.data()), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start a shell");
  return pid;
}

}  // namespace

void Recovery::Run(const std::function<void()>& done) {
  spdlog::warn("running the recovery command {}", Quoted(command_));
  const auto on_exit = [this, done](Exit exit) {
    spdlog::warn("the recovery command {}", exit.Describe());
    timer_ = {};
    child_ = nullptr;
    done();
  };
  const auto pid = SpawnShell(command_);
  auto child = pid.ok() ? Child::Adopt(loop_, *pid, on_exit) : pid.status();
  if (!child.ok()) {
    spdlog::error("{}", std::string(child.status().message()));
    timer_ = loop_.Soon(done);
    return;
  }
  child_ = *std::move(child);
  timer_ = loop_.After(kTimeout, [group = *pid] { killpg(group, SIGKILL); });
}

}  // namespace npud::daemon
