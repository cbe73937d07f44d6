#ifndef NPUD_TOOLS_NPUCTL_DOCTOR_ENGINE_CHECKS_H_
#define NPUD_TOOLS_NPUCTL_DOCTOR_ENGINE_CHECKS_H_

#include "common/device/device.h"
#include "tools/npuctl/doctor/findings.h"

namespace npud::doctor {

// Checks that containers could use `device`, if Docker, podman or a kubelet is
// installed. Its faults are only warnings, since no container may need the NPU.
void CheckEngines(const Device& device, Findings& findings);

}  // namespace npud::doctor

#endif  // NPUD_TOOLS_NPUCTL_DOCTOR_ENGINE_CHECKS_H_
