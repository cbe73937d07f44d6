#include "daemon/device/interruptions.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/numbers.h"

namespace npud::daemon {
namespace {

// Spares back-to-back runs a look at sysfs.
constexpr absl::Duration kNoLapse = absl::Milliseconds(50);
// That driver waits for three ticks of 2 s, which can be as little as 4 s.
constexpr absl::Duration kBeforeSwapOut = absl::Seconds(3);

absl::Duration AutosuspendDelay(const Device& device) {
  int milliseconds = 0;
  if (!absl::SimpleAtoi(Attribute(device.sysfs / "power/autosuspend_delay_ms"),
                        &milliseconds)) {
    return absl::Seconds(5);
  }
  return milliseconds < 0 ? absl::InfiniteDuration()
                          : absl::Milliseconds(milliseconds);
}

}  // namespace

Interruptions::Interruptions(const Device& device)
    : device_(device),
      autosuspend_delay_(AutosuspendDelay(device)),
      closes_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {}

const char* Interruptions::SinceActivity(absl::Time now) {
  const absl::Duration gap = now - std::exchange(last_activity_, now);
  if (sleep_.Slept()) return "the system has slept";
  if (gap <= kNoLapse) return nullptr;
  autosuspend_delay_ = AutosuspendDelay(device_);
  // With a margin, since the NPU's last activity came a little before npud's.
  if (gap > 0.8 * autosuspend_delay_)
    return "the NPU was idle for long enough to power down";
  return nullptr;
}

const char* Interruptions::SinceRun(absl::Time now, uint64_t own_closes) {
  const char* cause = SinceActivity(now);
  if (now - std::exchange(last_run_, now) > kBeforeSwapOut && swaps_out_) {
    cause = "this driver swaps out a context that is idle for seconds";
  }
  return SomeoneClosedIt(own_closes)
             ? "a program outside npud has had the NPU open"
             : cause;
}

// An outsider who came and went between two counts leaves only this trace.
bool Interruptions::SomeoneClosedIt(uint64_t own_closes) {
  uint64_t closes = 0;
  // Events for a file come with no name.
  for (inotify_event event; read(closes_.get(), &event, sizeof(event)) > 0;) {
    closes += (event.mask & IN_OPEN) == 0 ? 1 : 0;
    watching_ &= (event.mask & IN_IGNORED) == 0;
  }
  // A reload of the driver makes the node anew. Opens are watched so that the
  // kernel merges fewer closes into one event.
  if (!watching_)
    watching_ = inotify_add_watch(closes_.get(), device_.node.c_str(),
                                  IN_CLOSE_WRITE | IN_OPEN) >= 0;
  return closes > own_closes - std::exchange(own_closes_, own_closes);
}

}  // namespace npud::daemon
