#ifndef NPUD_DAEMON_FUZZ_STAGE_H_
#define NPUD_DAEMON_FUZZ_STAGE_H_

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "common/os/unique_fd.h"
#include "daemon/arbiter/arbiter.h"
#include "daemon/domain/domains.h"
#include "daemon/loop/event_loop.h"
#include "daemon/pool/worker_pool.h"

namespace npud::fuzz {

// The worker's side of what npud has just started. The process only sleeps.
struct Puppet {
  pid_t pid = 0;
  UniqueFd contexts;
  UniqueFd runs;
};

// npud's real arbiter, pool and domains, on a device that is always healthy.
// Linking it replaces posix_spawn, so that the fuzzer plays each worker. There
// may be one at a time.
class Stage final : private Arbiter::Watcher {
 public:
  Stage(EventLoop& loop, int budget, std::function<void(Puppet)> on_spawn);

  Arbiter& arbiter() { return arbiter_; }
  Domains& domains() { return domains_; }

 private:
  Arbiter arbiter_;
  WorkerPool pool_;
  Domains domains_;
  EventLoop::Handle patience_;
};

// Makes a Scene(loop, arguments...), which lasts until it stops the loop.
template <typename Scene, typename... Arguments>
void Play(Arguments... arguments) {
  const std::unique_ptr<EventLoop> loop = EventLoop::Create().value();
  std::unique_ptr<Scene> scene;
  loop->Call([&] { scene = std::make_unique<Scene>(*loop, arguments...); });
  loop->Run();
  loop->Call([&] { scene = nullptr; });
}

}  // namespace npud::fuzz

#endif  // NPUD_DAEMON_FUZZ_STAGE_H_
