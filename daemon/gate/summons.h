#ifndef NPUD_DAEMON_GATE_SUMMONS_H_
#define NPUD_DAEMON_GATE_SUMMONS_H_

#include <functional>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "daemon/gate/environment.h"
#include "daemon/loop/event_loop.h"

namespace npud::gate {

// Rings one process's bell until its helper thread answers.
class Summons {
 public:
  // `on_silence` is called at each ring, once the answer is overdue.
  Summons(const Environment& environment, std::function<void()> on_silence)
      : environment_(environment), on_silence_(std::move(on_silence)) {}

  void set_bell(int bell) { bell_ = bell; }

  void Start();
  // With `again`, it starts anew after a while, to see that the process still
  // runs.
  void End(bool again = false);
  bool active() const { return since_.has_value(); }

 private:
  void Ring();

  const Environment& environment_;
  const std::function<void()> on_silence_;
  int bell_ = 0;
  std::optional<absl::Time> since_;
  EventLoop::Handle next_;
};

}  // namespace npud::gate

#endif  // NPUD_DAEMON_GATE_SUMMONS_H_
