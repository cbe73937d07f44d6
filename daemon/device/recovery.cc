#include "daemon/device/recovery.h"

#include <spdlog/spdlog.h>

#include <csignal>

#include "common/base/text.h"
#include "common/os/spawn.h"

namespace npud::daemon {
namespace {

constexpr absl::Duration kTimeout = absl::Minutes(2);

absl::StatusOr<pid_t> SpawnShell(const std::string& command) {
  sigset_t none;
  sigemptyset(&none);
  return Spawn(
      {"sh", "-c", command},
      {.program = "/bin/sh", .blocked_signals = none, .own_group = true});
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
