#ifndef NPUD_DAEMON_DEVICE_RECOVERY_H_
#define NPUD_DAEMON_DEVICE_RECOVERY_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "common/loop/child.h"
#include "common/loop/event_loop.h"

namespace npud::daemon {

// The operator's command for a sick device, run by the shell as npud's user.
class Recovery {
 public:
  Recovery(EventLoop& loop, std::string command)
      : loop_(loop), command_(std::move(command)) {}

  // Calls back later, however the command ends. It gets two minutes.
  void Run(const std::function<void()>& done);
  bool running() const { return child_ != nullptr; }

 private:
  EventLoop& loop_;
  const std::string command_;
  std::unique_ptr<Child> child_;
  EventLoop::Handle timer_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_RECOVERY_H_
