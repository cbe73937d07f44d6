// What npud remembers of its work. proto/admin.proto describes each field.

#ifndef NPUD_DAEMON_TELEMETRY_EVENT_H_
#define NPUD_DAEMON_TELEMETRY_EVENT_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "daemon/scheduler/core/types.h"

namespace npud::daemon {

using core::Origin;
using core::Owner;

enum class EventType {
  kJob,
  kRuns,
  kCommand,
  kQueued,
  kWaited,
  kCreated,
  kRefused,
  kFreed,
  kDevice,
  kOutsiders,
  kRetried,
  kPower,
  kAdmin,
};

enum class Outcome {
  kNone,
  kCompleted,
  kEnded,  // npud does not learn a gated command's exit code.
  kCancelled,
  // The rest are failures.
  kRejected,
  kDeadline,
  kStalled,
  kSick,
  kContextGone,
  kError,
  kAbort,
  kTimeout,
  kMaxHold,
  kKilled,
  kLost,
};

inline bool IsFailure(Outcome outcome) { return outcome >= Outcome::kRejected; }

// A client can be rejected, or cancel, as fast as it can ask.
inline bool CostsNothing(Outcome outcome) {
  return outcome == Outcome::kRejected || outcome == Outcome::kCancelled;
}

Outcome OutcomeOf(core::Denial denial);

const char* Name(EventType type);
const char* Name(Outcome outcome);

// What only a command's entry has.
struct CommandFacts {
  absl::Duration held;
  absl::Duration slot_time;
  absl::Duration kept_waiting;
  uint64_t peak_contexts = 0;
  uint64_t submissions = 0;
  uint64_t hung_runs = 0;
  uint64_t outsiders = 0;
  // Its owner is null if it never waited for a holder.
  Origin blocker;
  uint64_t part_of = 0;
  bool continued = false;
};

struct Event {
  // Whether it is an entry of `npuctl jobs`.
  bool is_work() const { return type <= EventType::kCommand; }

  EventType type{};
  // By the event loop's clock.
  absl::Time start;
  absl::Time end;
  // The owner is null for what happens to the device.
  Origin origin;
  // Both are literals, from few enough to be the labels of metrics.
  const char* kind = "";
  const char* reason = "";
  Outcome outcome = Outcome::kNone;
  uint64_t context = 0;
  uint64_t count = 0;
  uint64_t swaps = 0;
  absl::Duration queue;
  absl::Duration load;
  absl::Duration sync;
  absl::Duration npu;
  // Printable, and not for other users.
  std::string design;
  std::string detail;
  // Null unless it is a command.
  std::shared_ptr<const CommandFacts> command;
  // A literal. If it is empty, the log sets the present one.
  const char* power_mode = "";
  // Set by the log.
  uint64_t sequence = 0;
};

// Who looks, or steps in.
struct Viewer {
  // Whether it may act on the user's things, and see more of them than `ps`
  // would. On the host, a uid may also signal its processes in containers.
  bool Oversees(const UserId& user) const {
    return administrator ||
           (user.uid == owner.uid && (!confined || user == owner.user()));
  }

  Owner owner;
  bool administrator = false;
  // As in Peer.
  bool confined = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_EVENT_H_
