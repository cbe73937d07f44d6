#ifndef NPUD_COMMON_LOOP_CHILD_H_
#define NPUD_COMMON_LOOP_CHILD_H_

#include <sys/types.h>

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/os/process.h"
#include "common/os/unique_fd.h"

namespace npud {

// A child of this process. Destroying it kills the child and waits for it
// while the driver tears its contexts down, but not for one that is stuck
// there.
class Child {
 public:
  using ExitHandler = std::function<void(Exit)>;

  // Takes over a child that nothing else waits for. `on_exit` is called once
  // all its threads and descriptors are gone, and may destroy this object.
  static absl::StatusOr<std::unique_ptr<Child>> Adopt(EventLoop& loop,
                                                      pid_t pid,
                                                      ExitHandler on_exit);
  ~Child();

  pid_t pid() const { return pid_; }
  // Does nothing once the child has ended.
  void Signal(int signal) const;
  // Blocks, and returns whether it has ended.
  bool AwaitExit(absl::Duration patience) const;

 private:
  explicit Child(pid_t pid) : pid_(pid) {}

  Exit Reap();

  const pid_t pid_;
  bool reaped_ = false;
  UniqueFd pidfd_;
  EventLoop::Handle watch_;
};

}  // namespace npud

#endif  // NPUD_COMMON_LOOP_CHILD_H_
