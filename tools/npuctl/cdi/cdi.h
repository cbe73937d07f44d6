// `npuctl cdi`: npud as a device of the Container Device Interface.

#ifndef NPUD_TOOLS_NPUCTL_CDI_CDI_H_
#define NPUD_TOOLS_NPUCTL_CDI_CDI_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/device/device.h"

namespace npud {

inline constexpr char kCdiKind[] = "npud/npu";

// The spec, as JSON. It needs no npud, and does not open the device.
absl::StatusOr<std::string> CdiSpec(const Device& device);

struct CdiOptions {
  std::string path = "/dev/stdout";
  std::string device;
  // The spec is JSON either way.
  bool json = false;
};

// Returns the exit code.
int WriteCdiSpec(const CdiOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_CDI_CDI_H_
