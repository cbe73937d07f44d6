// Finds the NPU through sysfs, without opening or waking it.

#ifndef NPUD_COMMON_DEVICE_DEVICE_H_
#define NPUD_COMMON_DEVICE_DEVICE_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/generation.h"

namespace npud {

struct Device {
  std::string pci_address;
  std::filesystem::path sysfs;
  std::string node;  // Such as /dev/accel/accel0.
  std::string name;  // Printable.
  Generation generation = Generation::kNpu1;
  // From the table of parts, for a driver that cannot be asked.
  int context_limit = 0;
  bool simulated = false;
};

// The printable text of a file in sysfs, or nothing if it is missing.
std::string Attribute(const std::filesystem::path& path);

// Every device that is bound to the driver, without its generation and limit.
std::vector<Device> ListDevices(const std::filesystem::path& sysfs = "/sys");
// Adds those two, or fails for an unknown part.
absl::StatusOr<Device> Classify(Device device);

// `selector` is an index, a PCI address or a device node; empty selects the
// only NPU. The part is told by PCI id, since firmware changes the name. No
// device, or an unknown part, is an error.
absl::StatusOr<Device> FindDevice(std::string_view selector,
                                  const std::filesystem::path& sysfs = "/sys");

}  // namespace npud

#endif  // NPUD_COMMON_DEVICE_DEVICE_H_
