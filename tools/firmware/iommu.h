// The least of an Intel VT-d unit with which Linux shares a process's page
// tables with the NPU. QEMU's own lacks a capability that Linux asks for.
//
// It caches nothing and makes no page requests, so a missing page fails a run.

#ifndef NPUD_TOOLS_FIRMWARE_IOMMU_H_
#define NPUD_TOOLS_FIRMWARE_IOMMU_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace npud::firmware {

// The ACPI table that tells Linux of a unit at `address`, for the NPU alone.
std::string DmarTable(uint32_t address);

class Iommu {
 public:
  // All of the guest's RAM, which must lie below the PCI hole.
  void set_ram(std::span<std::byte> ram) { ram_ = ram; }

  uint64_t Read(uint32_t offset) const;
  void Write(uint32_t offset, uint64_t value);

  // Where a process's address is, up to the end of its page. PASID 0 is the
  // driver itself. Null on a fault.
  char* Translate(uint32_t pasid, uint64_t address, bool write) const;

 private:
  // Null, or 0, outside the RAM.
  char* Physical(uint64_t address) const;
  uint64_t Entry(uint64_t table, uint64_t index) const;

  void CompleteInvalidations();

  std::span<std::byte> ram_;
  uint32_t status_ = 0;
  uint64_t root_table_ = 0;
  uint64_t queue_ = 0;
  uint64_t queue_head_ = 0;
  uint64_t queue_tail_ = 0;
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_IOMMU_H_
