// The names of the public enums.

#include "npud/job.h"

namespace npud {

const char* ToString(RunState state) {
  switch (state) {
    case RunState::kCompleted:
      return "completed";
    case RunState::kError:
      return "error";
    case RunState::kAbort:
      return "abort";
    case RunState::kTimeout:
      return "timeout";
    case RunState::kLost:
      return "lost";
    default:
      return "unknown";
  }
}

const char* ToString(ContextUse use) {
  switch (use) {
    case ContextUse::kCreated:
      return "created";
    case ContextUse::kReused:
      return "reused";
    case ContextUse::kReloaded:
      return "reloaded";
    default:
      return "unknown";
  }
}

const char* ToString(Blame blame) {
  switch (blame) {
    case Blame::kCertain:
      return "certain";
    case Blame::kPossible:
      return "possible";
    default:
      return "none";
  }
}

}  // namespace npud
