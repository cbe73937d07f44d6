// Whether the device may be used, and the way back when it may not. Like the
// scheduler it is a pure state machine: events in, and a plan out.
//
//   kOpening --> kReady <--> kSuspect --> kSick --> kReady
//   kReady --> kSick
//   any --> kDraining --> kDrained --> kSuspect
//
// A failure that a client's worker reports only raises a suspicion. The verdict
// comes from a probe: a context that a clean worker creates and destroys. Only
// what no probe can settle, such as a call that never returns, condemns it at
// once.
//
// A probe also submits an empty command, if the driver runs full ELFs. The
// firmware's status is requested along with the counts of contexts, at least 5
// s apart. A device that no longer opens gets about 6 s of retries before it is
// sick, and a sick one is tried again from 0.5 to 8 s apart.

#ifndef NPUD_DAEMON_DEVICE_HEALTH_H_
#define NPUD_DAEMON_DEVICE_HEALTH_H_

#include <string>

#include "absl/time/time.h"
#include "daemon/scheduler/core/types.h"

namespace npud::daemon {

class Health {
 public:
  enum class State { kOpening, kReady, kSuspect, kSick, kDraining, kDrained };

  // What the rest of npud has on the device.
  struct Facts {
    bool creating = false;   // Someone has the turn.
    bool workers = false;    // Any of npud's processes has it open.
    bool gated = false;      // Gated programs hold contexts or reservations.
    bool cached = false;     // Domains hold slots.
    bool unsettled = false;  // Contexts are ending, or are yet to be counted.
    bool paused_for_watchdog =
        false;  // The driver's watchdog needs the device left alone.
  };

  struct Plan {
    enum class Action { kNone, kProbe, kRecover };

    core::Mode mode = core::Mode::kPaused;
    // Whether workers may be started, and spare ones kept.
    bool open = true;
    // To be started now, and answered with Probed or Recovered.
    Action action = Action::kNone;
    absl::Time wake_time = absl::InfiniteFuture();
  };

  explicit Health(bool has_recovery) : has_recovery_(has_recovery) {}

  // The device opened for the first time.
  void Opened();
  void Suspect();
  // It stays sick until `until` or a recovery, whatever probes find.
  void Condemn(const std::string& diagnosis, absl::Time until);
  // An empty `failure` means that the device works.
  void Probed(const std::string& failure, absl::Time now);
  void Recovered();
  void Drain();
  void Resume();

  // Call it after any event or change of the facts, and at the wake time.
  Plan Next(const Facts& facts, absl::Time now);

  State state() const { return state_; }
  // Why it is sick.
  const std::string& diagnosis() const { return diagnosis_; }

 private:
  Plan Probe(core::Mode mode, const Facts& facts);
  Plan WhileSick(const Facts& facts, absl::Time now);

  const bool has_recovery_;
  State state_ = State::kOpening;

  std::string diagnosis_;
  Plan::Action running_ = Plan::Action::kNone;

  int failed_probes_ = 0;
  absl::Time next_probe_ = absl::InfinitePast();
  absl::Time condemned_until_ = absl::InfinitePast();
  absl::Time next_recovery_ = absl::InfinitePast();
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_HEALTH_H_
