#ifndef NPUD_TOOLS_NPUCTL_DOCTOR_MACHINE_CHECKS_H_
#define NPUD_TOOLS_NPUCTL_DOCTOR_MACHINE_CHECKS_H_

#include <optional>
#include <string>

#include "common/device/device.h"
#include "tools/npuctl/doctor/findings.h"
#include "tools/npuctl/doctor/probe.h"

namespace npud::doctor {

// An NPU that this process can use through XRT.
struct Machine {
  Device device;
  ProbeResult survey;
};

// Checks all from the driver up to XRT's open, and creates no context.
// `selector` is as for FindDevice. Returns nothing after a failure.
std::optional<Machine> CheckMachine(const std::string& selector,
                                    Findings& findings);

}  // namespace npud::doctor

#endif  // NPUD_TOOLS_NPUCTL_DOCTOR_MACHINE_CHECKS_H_
