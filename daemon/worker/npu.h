// A worker's one open of the device.

#ifndef NPUD_DAEMON_WORKER_NPU_H_
#define NPUD_DAEMON_WORKER_NPU_H_

#include <xrt/xrt_device.h>

#include <optional>
#include <string>

#include "common/amdxdna/query.h"
#include "proto/worker.pb.h"

namespace npud::worker {

struct Npu {
  // How many contexts the driver has and allows, if it can say.
  std::optional<amdxdna::ContextUsage> Usage() const;

  std::string pci_address;
  xrt::device device;
  // XRT's own descriptor, never duplicated or closed: on some drivers a second
  // open fails, and closing a copy destroys every context.
  int fd = -1;
  bool user_pointers = false;
};

// Opens the device and describes it, or the failure and its fix, in `report`.
// XRT scans for devices once, so another try needs another process.
std::optional<Npu> OpenNpu(const std::string& pci_address,
                           wire::Opened& report);

// The advice for a failure to lock memory.
std::string MemlockAdvice();

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_NPU_H_
