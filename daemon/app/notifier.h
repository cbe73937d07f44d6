#ifndef NPUD_DAEMON_APP_NOTIFIER_H_
#define NPUD_DAEMON_APP_NOTIFIER_H_

#include <functional>
#include <string>

#include "absl/time/time.h"
#include "common/loop/event_loop.h"

namespace npud::daemon {

// Keeps systemd informed; without $NOTIFY_SOCKET it does nothing. The watchdog
// is fed from the loop, and only while the core keeps its appointments, so it
// ends an npud that is deadlocked, spinning or no longer scheduling. A sick
// device is not npud's fault, and shows only in the status line.
class Notifier {
 public:
  struct Vitals {
    // One printable line.
    std::string status;
    // When the core next wants to run.
    absl::Time core_wake_time;
  };

  Notifier(EventLoop& loop, std::function<Vitals()> vitals);

  // Ends `systemctl start`. If the device keeps failing to open, this happens
  // by itself after a while, since npud then answers and says why.
  void Ready();
  void Stopping();
  // Follows the status line until it is replaced.
  void SetRemark(std::string remark);

 private:
  void Tick();
  void Send(const std::string& assignments);

  EventLoop& loop_;
  const std::function<Vitals()> vitals_;
  const bool enabled_;
  absl::Duration watchdog_ = absl::InfiniteDuration();
  std::string remark_;
  std::string last_status_;
  EventLoop::Handle tick_;
  EventLoop::Handle patience_;
};

// Sets the status line, for an npud that has no Notifier.
void SetServiceStatus(const std::string& line);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_NOTIFIER_H_
