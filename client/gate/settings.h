// What `npuctl exec` tells the gate through the environment.

#ifndef NPUD_CLIENT_GATE_SETTINGS_H_
#define NPUD_CLIENT_GATE_SETTINGS_H_

#include <sys/un.h>

#include <array>
#include <cstdint>

#include "common/gate/protocol.h"

namespace npud::gate {

// Anything but "" and "0" turns the gate and `npuctl exec` off.
inline constexpr char kDisableVariable[] = "NPUD_DISABLE";
// Bounds each wait.
inline constexpr char kTimeoutVariable[] = "NPUD_TIMEOUT_MS";
// "ENOENT" makes a creation for which there is no room fail with that,
// whichever the driver.
inline constexpr char kFullErrorVariable[] = "NPUD_FULL_ERROR";

// Anything but "" and "0" keeps every context from being swapped out.
inline constexpr char kFirmVariable[] = "NPUD_FIRM";
// See Terms::idle_after_ms.
inline constexpr char kIdleAfterVariable[] = "NPUD_IDLE_AFTER_MS";
// As `npuctl exec --contexts` and `--exclusive`; see container.h.
inline constexpr char kContextsVariable[] = "NPUD_CONTEXTS";
inline constexpr char kExclusiveVariable[] = "NPUD_EXCLUSIVE";
// See Terms::priority and Terms::probe.
inline constexpr char kPriorityVariable[] = "NPUD_PRIORITY";
inline constexpr char kProbeVariable[] = "NPUD_PROBE";
// "ID:MAX_HOLD_MS," for each of Terms::scopes.
inline constexpr char kScopesVariable[] = "NPUD_SCOPES";

inline constexpr int64_t kDefaultTimeoutMs = 600'000;
// The hardware keeps tile state for this long without a run.
inline constexpr int64_t kDefaultIdleAfterMs = 5'000;

struct Settings {
  bool disabled = false;
  bool full_is_enoent = false;
  bool firm = false;
  bool probe = false;
  bool exclusive = false;
  int32_t contexts = 0;
  int32_t priority = 0;
  int64_t timeout_ms = 0;
  int64_t idle_after_ms = 0;
  std::array<Scope, kMostScopes> scopes = {};
  // $NPUD_SOCKET. One that fills the field is too long to connect to.
  char socket[sizeof(sockaddr_un::sun_path)] = {};
  char command[kCommandBytes] = {};
  char label[kLabelBytes] = {};
  // Nobody has given that label.
  bool default_label = false;
  // What to say about a variable that cannot be read, or null: one that asks
  // for a reservation, and one that only sets the terms of a wait.
  const char* bad_reservation = nullptr;
  const char* bad_terms = nullptr;
};

Settings ReadSettings();

// As first read, so that a program may clear its environment. Thread-safe.
const Settings& StartupSettings();

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SETTINGS_H_
