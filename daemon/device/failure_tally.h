#ifndef NPUD_DAEMON_DEVICE_FAILURE_TALLY_H_
#define NPUD_DAEMON_DEVICE_FAILURE_TALLY_H_

#include <sys/types.h>

#include <deque>
#include <string>

#include "absl/time/time.h"

namespace npud::daemon {

// Tells a device on which no run succeeds from users with bad designs. No probe
// can, since npud has no design of its own to run.
class FailureTally {
 public:
  // In place of the user, for a failure that no design can cause.
  static constexpr uid_t kNobody = -1;

  // Notes that a run failed in a new context. Returns true, and starts over, if
  // the failures since the last success are too unrelated to be coincidence.
  bool Add(uid_t user, const std::string& design, absl::Time now);
  void Clear() { failures_.clear(); }

 private:
  struct Failure {
    uid_t user;
    std::string design;
    absl::Time time;
  };

  std::deque<Failure> failures_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_FAILURE_TALLY_H_
