// What `npuctl exec` tells the gate through the environment.

#ifndef NPUD_CLIENT_GATE_SETTINGS_H_
#define NPUD_CLIENT_GATE_SETTINGS_H_

#include <sys/un.h>

#include <cstdint>

#include "common/gate/protocol.h"

namespace npud::gate {

// Anything but "" and "0" turns the gate and `npuctl exec` off.
inline constexpr char kDisableVariable[] = "NPUD_DISABLE";
// Bounds each wait.
inline constexpr char kTimeoutVariable[] = "NPUD_TIMEOUT_MS";
// "ENOENT" makes a stalled creation fail with that, whichever the driver.
inline constexpr char kFullErrorVariable[] = "NPUD_FULL_ERROR";

inline constexpr int64_t kDefaultTimeoutMs = 600'000;

struct Settings {
  bool disabled = false;
  bool full_is_enoent = false;
  int64_t timeout_ms = 0;
  // $NPUD_SOCKET. One that fills the field is too long to connect to.
  char socket[sizeof(sockaddr_un::sun_path)] = {};
  char command[kCommandBytes] = {};
  char label[kLabelBytes] = {};
};

Settings ReadSettings();

// As first read, so that a program may clear its environment. Thread-safe.
const Settings& StartupSettings();

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SETTINGS_H_
