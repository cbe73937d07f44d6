#ifndef NPUD_DAEMON_DEVICE_INTERRUPTIONS_H_
#define NPUD_DAEMON_DEVICE_INTERRUPTIONS_H_

#include <cstdint>

#include "absl/time/time.h"
#include "common/device/device.h"
#include "common/os/sleep_watch.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

// Notices what costs the NPU its tile state, other than npud's own grants. Each
// question is about the time since the last, and returns a cause or null.
class Interruptions {
 public:
  explicit Interruptions(const Device& device);

  // For whenever npud has just kept the NPU awake.
  const char* SinceActivity(absl::Time now);
  // For the start and the end of a run. `own_closes` is how many of npud's
  // workers have ended so far.
  const char* SinceRun(absl::Time now, uint64_t own_closes);

  // As last read.
  absl::Duration autosuspend_delay() const { return autosuspend_delay_; }

  // The out-of-tree driver takes an idle context off an NPU that is awake.
  void set_swaps_out(bool swaps_out) { swaps_out_ = swaps_out; }

 private:
  bool SomeoneClosedIt(uint64_t own_closes);

  const Device device_;
  absl::Duration autosuspend_delay_;
  bool swaps_out_ = false;
  SleepWatch sleep_;
  absl::Time last_activity_ = absl::InfinitePast();
  absl::Time last_run_ = absl::InfinitePast();
  const UniqueFd closes_;
  bool watching_ = false;
  uint64_t own_closes_ = 0;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_INTERRUPTIONS_H_
