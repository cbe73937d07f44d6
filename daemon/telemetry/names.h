// The core's vocabulary, in the words of the status and of events.

#ifndef NPUD_DAEMON_TELEMETRY_NAMES_H_
#define NPUD_DAEMON_TELEMETRY_NAMES_H_

#include <array>
#include <cstddef>
#include <string>

#include "common/base/text.h"
#include "daemon/scheduler/core/ledger.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"
#include "daemon/scheduler/holds.h"

namespace npud::daemon {

inline const char* KindName(const core::Slot& slot) {
  if (slot.kind == core::Kind::kGated) return "gated";
  return slot.kind == core::Kind::kPinned ? "pinned" : "cached";
}

inline const char* KindName(const core::Request& request) {
  if (request.kind == core::Kind::kGated || request.kind == core::Kind::kTurn)
    return "gated";
  if (request.kind != core::Kind::kReservation) return "job";
  return request.exclusive ? "exclusive" : "reservation";
}

inline const char* KindName(const Hold& hold) {
  if (hold.kind == core::Kind::kPinned) return "pinned";
  return KindName(
      core::Request{.kind = hold.kind, .exclusive = hold.exclusive});
}

// For an exclusive command.
inline std::string NotAlone(int outsiders) {
  return "this command is not alone: programs outside npud hold " +
         Counted(outsiders, "context") + "; start them with `npuctl exec` too";
}

inline const char* Name(core::Eviction reason) {
  static constexpr std::array kNames = {
      "released", "room",      "columns",   "tenancy", "exclusive",
      "idle",     "discarded", "requested", "drain",   "sick"};
  static_assert(kNames.size() ==
                static_cast<size_t>(core::Eviction::kSick) + 1);
  return kNames[static_cast<size_t>(reason)];
}

// The design's hash, or nothing for a gated context.
inline std::string DesignOf(const core::Slot& slot) {
  return slot.key.substr(0, slot.key.find('/'));
}

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_NAMES_H_
