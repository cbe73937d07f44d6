// The whole PCI function: its BARs, its power and security processors, and the
// firmware that the latter starts.

#ifndef NPUD_TOOLS_FIRMWARE_NPU_H_
#define NPUD_TOOLS_FIRMWARE_NPU_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "tools/firmware/config_space.h"
#include "tools/firmware/firmware.h"
#include "tools/firmware/iommu.h"
#include "tools/firmware/mailbox.h"
#include "tools/firmware/part.h"

namespace npud::firmware {

class Npu {
 public:
  // `sram` backs BAR 2, which QEMU maps too. Both must outlive this object.
  Npu(const Part& part, std::span<std::byte> sram);

  uint64_t ReadRegister(Register at);
  void WriteRegister(Register at, uint64_t value);

  // Runs what is due, and says when to call again.
  Firmware::Clock::time_point Advance();

  ConfigSpace& config() { return config_; }
  Hardware& hardware() { return hardware_; }
  Iommu& iommu() { return iommu_; }

 private:
  void RunPspCommand();

  Hardware hardware_;
  ConfigSpace config_;
  Iommu iommu_;
  // Empty while the NPU is powered down.
  std::optional<Firmware> firmware_;
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_NPU_H_
