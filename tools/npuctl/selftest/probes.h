// npud_probe's probes. Each prints what it sees as "@KEY=VALUE", judges
// nothing, and throws if it cannot go on.

#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_PROBES_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_PROBES_H_

#include <xrt/xrt_device.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "tools/npuctl/selftest/workload.h"

namespace npud::selftest {

void Put(const char* key, const absl::AlphaNum& value);

// What the driver answers. No run is submitted.
void Survey(const std::string& pci_address);
void CreateEmptyContext(const std::string& pci_address);
// As npud does for a pin.
void KeepAwake(int seconds);
void ProbeQueries(xrt::device& device, const Workload& work);
void ProbeLimit(xrt::device& device, const Workload& work);

// Each of these runs a context once.
void ProbeRun(xrt::device& device, const Workload& work);
void ProbeMemfd(xrt::device& device, const Workload& work);
void ProbeCountUnit(xrt::device& device, const Workload& work);
void ProbeWaitExpiry(xrt::device& device, const Workload& work);
// Under the gate, with more contexts than the NPU has.
void ProbeSwaps(xrt::device& device, const Workload& work);
// The workload must have a second kernel.
void ProbeTwoKernels(xrt::device& device, const Workload& work);

// These hang a design whose cores run only once.
void ProbeRerun(xrt::device& device, const Workload& work);
void ProbeNeighbour(xrt::device& device, const Workload& work);
void ProbeRunlist(xrt::device& device, const Workload& work);

}  // namespace npud::selftest

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_PROBES_H_
