#ifndef NPUD_DAEMON_GATE_BELL_RINGER_H_
#define NPUD_DAEMON_GATE_BELL_RINGER_H_

#include <functional>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "common/loop/event_loop.h"
#include "daemon/gate/environment.h"

namespace npud::daemon {

// Rings one process's bell until its helper thread answers.
class BellRinger {
 public:
  // `on_silence` is called at each ring, once the answer is overdue.
  BellRinger(const GateEnvironment& environment,
             std::function<void()> on_silence)
      : environment_(environment), on_silence_(std::move(on_silence)) {}

  void set_bell(int bell) { bell_ = bell; }

  void Start();
  // With `again`, it starts anew after a while, to see that the process still
  // runs.
  void End(bool again = false);
  bool active() const { return since_.has_value(); }

 private:
  void Ring();

  const GateEnvironment& environment_;
  const std::function<void()> on_silence_;
  int bell_ = 0;
  std::optional<absl::Time> since_;
  EventLoop::Handle next_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_BELL_RINGER_H_
