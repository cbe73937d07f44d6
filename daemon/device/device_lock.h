#ifndef NPUD_DAEMON_DEVICE_DEVICE_LOCK_H_
#define NPUD_DAEMON_DEVICE_DEVICE_LOCK_H_

#include "absl/status/statusor.h"
#include "common/device/device.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

// Makes this process the device's one npud for as long as the descriptor is
// open, or names the one that is. The lock is on the device's sysfs folder,
// which all users share and which leaves no file behind.
absl::StatusOr<UniqueFd> LockDevice(const Device& device);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_DEVICE_DEVICE_LOCK_H_
