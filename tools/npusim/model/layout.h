// Where a simulated device lives. The launcher makes a folder, the root, that
// holds the shared state and the device's part of /dev and /sys.

#ifndef NPUD_TOOLS_NPUSIM_MODEL_LAYOUT_H_
#define NPUD_TOOLS_NPUSIM_MODEL_LAYOUT_H_

#include <sys/stat.h>

namespace npud::sim {

// Tells the preloaded library where the root is.
inline constexpr char kRootVariable[] = "NPUSIM_ROOT";

// These lie below the root.
inline constexpr char kStatePath[] = "/state";
inline constexpr char kNodeFolder[] = "/dev/accel";
inline constexpr char kNodePath[] = "/dev/accel/accel0";
inline constexpr char kDeviceFolder[] = "/sys/devices/pci0000:c5/0000:c5:00.1";
inline constexpr char kBusLink[] = "/sys/bus/pci/devices/0000:c5:00.1";
inline constexpr char kDriverFolder[] = "/sys/bus/pci/drivers/amdxdna";
inline constexpr char kClassFolder[] = "/sys/class/accel";
inline constexpr char kNumberLink[] = "/sys/dev/char/261:0";
inline constexpr char kModuleFolder[] = "/sys/module/amdxdna";

// The node is a regular file. Its odd mode spares most `stat` calls a closer
// look.
inline constexpr mode_t kNodeMode = S_ISVTX | 0666;

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_MODEL_LAYOUT_H_
