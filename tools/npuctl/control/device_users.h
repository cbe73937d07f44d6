// Finds the processes that keep the NPU's driver loaded.

#ifndef NPUD_TOOLS_NPUCTL_CONTROL_DEVICE_USERS_H_
#define NPUD_TOOLS_NPUCTL_CONTROL_DEVICE_USERS_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace npud::npuctl {

struct DeviceUsers {
  // By pid: the program's name, printable. Empty if it is gone or hidden.
  std::map<uint32_t, std::string> names;
  // The driver is in use, and some processes could not be looked at.
  bool incomplete = false;
};

// Those that have an NPU open or mapped, and those in `known`.
DeviceUsers FindDeviceUsers(std::span<const uint32_t> known);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_CONTROL_DEVICE_USERS_H_
