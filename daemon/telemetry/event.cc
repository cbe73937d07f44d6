#include "daemon/telemetry/event.h"

#include <array>
#include <cstddef>

namespace npud::daemon {

Outcome OutcomeOf(core::Denial denial) {
  switch (denial) {
    case core::Denial::kDeadline:
      return Outcome::kDeadline;
    case core::Denial::kStalled:
      return Outcome::kStalled;
    case core::Denial::kSick:
      return Outcome::kSick;
    case core::Denial::kCancelled:
      return Outcome::kCancelled;
    case core::Denial::kNotLoaded:
      return Outcome::kContextGone;
    default:
      return Outcome::kRejected;
  }
}

const char* Name(EventType type) {
  static constexpr std::array kNames = {
      "job",   "runs",   "command",   "queued",  "waited", "created", "refused",
      "freed", "device", "outsiders", "retried", "power",  "admin"};
  static_assert(kNames.size() == static_cast<size_t>(EventType::kAdmin) + 1);
  return kNames[static_cast<size_t>(type)];
}

const char* Name(Outcome outcome) {
  static constexpr std::array kNames = {
      "",         "completed", "ended",    "cancelled",    "rejected",
      "deadline", "stalled",   "sick",     "context_gone", "error",
      "abort",    "timeout",   "max_hold", "killed",       "lost"};
  static_assert(kNames.size() == static_cast<size_t>(Outcome::kLost) + 1);
  return kNames[static_cast<size_t>(outcome)];
}

}  // namespace npud::daemon
