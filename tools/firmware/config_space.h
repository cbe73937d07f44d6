// The NPU's PCI configuration space.

#ifndef NPUD_TOOLS_FIRMWARE_CONFIG_SPACE_H_
#define NPUD_TOOLS_FIRMWARE_CONFIG_SPACE_H_

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tools/firmware/controls.h"
#include "tools/firmware/part.h"

namespace npud::firmware {

// It has no power management capability, so that the function stays in D0 and
// the IOMMU's registers stay mapped. QEMU keeps the BARs and MSI-X itself.
class ConfigSpace {
 public:
  static constexpr uint32_t kSize = 4096;

  explicit ConfigSpace(const Part& part);

  // What lies outside the space is left out.
  std::string Read(uint64_t offset, uint64_t size) const;
  void Write(uint64_t offset, std::string_view bytes);

  Controls& controls() { return controls_; }
  // Where the BIOS put the IOMMU's registers, once it has enabled them.
  std::optional<uint32_t> iommu_address() const;

 private:
  void Define(uint32_t offset, const std::string& bytes);
  void AllowWrites(uint32_t offset, uint32_t size);
  char& At(uint64_t offset);

  std::string bytes_ = std::string(kSize, 0);
  std::bitset<kSize> writable_;
  Controls controls_ = {};
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_CONFIG_SPACE_H_
