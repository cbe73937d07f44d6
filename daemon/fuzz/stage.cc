#include "daemon/fuzz/stage.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "daemon/wire/wire.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::fuzz {
namespace {

struct Spawning {
  Puppet next;
  std::function<void(Puppet)> on_spawn;
};

Spawning& spawning() {
  static auto* const instance = new Spawning;
  return *instance;
}

}  // namespace

Stage::Stage(EventLoop& loop, int budget, std::function<void(Puppet)> on_spawn)
    : arbiter_(loop, core::Policy()),
      pool_(loop, Device(), /*spares=*/0, [](const auto&) {}),
      domains_(loop, arbiter_, pool_),
      patience_(loop.After(absl::Seconds(20),
                           [] { Require(false, "every scene ends"); })) {
  spdlog::set_level(spdlog::level::off);
  google::protobuf::SetLogHandler(nullptr);
  spawning().on_spawn = std::move(on_spawn);
  arbiter_.set_watcher(this);
  arbiter_.SetBudget(budget);
  arbiter_.SetMode(core::Mode::kServing);
}

}  // namespace npud::fuzz

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t*,
                                                int fd, int target) noexcept {
  if (target == npud::wire::kLifeline) return 0;
  npud::fuzz::Puppet& next = npud::fuzz::spawning().next;
  (target == npud::wire::kRunSocket ? next.runs : next.contexts)
      .Reset(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  return fcntl(fd, F_SETFL, O_NONBLOCK);
}

extern "C" int posix_spawn(pid_t* pid, const char*,
                           const posix_spawn_file_actions_t*,
                           const posix_spawnattr_t*, char* const[],
                           char* const[]) {
  // With the table shared, the child keeps no socket open.
  *pid = static_cast<pid_t>(
      syscall(SYS_clone, CLONE_FILES | SIGCHLD, nullptr, nullptr, nullptr, 0));
  if (*pid < 0) return errno;
  if (*pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // It comes with a request to stop.
    signal(SIGCONT, [](int) { raise(SIGKILL); });
    while (true) pause();
  }
  npud::fuzz::Spawning& spawning = npud::fuzz::spawning();
  spawning.next.pid = *pid;
  spawning.on_spawn(std::move(spawning.next));
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
