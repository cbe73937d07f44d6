// `npuctl devices`: the NPUs in sysfs. It needs no npud, and wakes no device.

#ifndef NPUD_TOOLS_NPUCTL_STATUS_DEVICES_H_
#define NPUD_TOOLS_NPUCTL_STATUS_DEVICES_H_

namespace npud {

struct DevicesOptions {
  bool json = false;
};

// Returns the exit code, which is not 0 if there is no NPU.
int ShowDevices(const DevicesOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_STATUS_DEVICES_H_
