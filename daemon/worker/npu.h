// A worker's one open of the device.

#ifndef NPUD_DAEMON_WORKER_NPU_H_
#define NPUD_DAEMON_WORKER_NPU_H_

#include <xrt/xrt_device.h>

#include <cstdint>
#include <optional>
#include <string>

#include "proto/worker.pb.h"

namespace npud::worker {

struct Npu {
  unsigned index = 0;  // For xrt::device, which then needs nothing from sysfs.
  xrt::device device;
  // XRT's own descriptor, never duplicated or closed: on some drivers a second
  // open fails, and closing a copy destroys every context.
  int fd = -1;
  bool user_pointers = false;
  bool out_of_tree = false;
  // The driver takes commands in a context that has no design.
  bool runs_full_elfs = false;
  bool listing_needs_turn = false;  // See amdxdna::ListingNeedsTurn.
  uint32_t context_limit = 0;
  uint32_t core_rows = 0;
};

// Opens the device and describes it, or the failure and its fix, in `report`.
// XRT scans for devices once, so another try needs another process.
std::optional<Npu> OpenNpu(const std::string& pci_address,
                           uint32_t default_limit, wire::Opened& report);

// The advice for a failure to lock memory.
std::string MemlockAdvice();

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_NPU_H_
