// A shadow copy of the shim tiles' DMA registers, which turns register writes
// into transfers. Both stream formats are replayed into it.

#ifndef NPUD_COMMON_FORMATS_SHIM_REGISTERS_H_
#define NPUD_COMMON_FORMATS_SHIM_REGISTERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/formats/shim_dma.h"

namespace npud::formats {

// Addresses are column << 25 | row << 20 | register. Those outside the shims'
// descriptors and task queues are ignored. Each call takes constant time.
class ShimRegisters {
 public:
  static constexpr uint32_t kColumns = 128;
  static constexpr uint32_t kDescriptors = 16;
  static constexpr uint32_t kDescriptorWords = 8;

  static constexpr uint32_t Address(uint32_t column, uint32_t row,
                                    uint32_t offset) {
    return column << 25 | row << 20 | offset;
  }
  static constexpr uint32_t DescriptorAddress(uint32_t column, uint32_t id) {
    return Address(column, 0, 0x1D000 + 0x20 * id);
  }

  // Both must outlive this object. See WalkResult for `address_words`.
  ShimRegisters(const TransferVisitor& visit,
                std::vector<size_t>& address_words)
      : visit_(visit), address_words_(address_words) {}

  // `position` is where in the stream `value` lies.
  void Write(uint32_t address, uint32_t value, size_t position,
             uint32_t mask = UINT32_MAX);

  // Adds to the 48-bit value in a pair of registers, as firmware does with a
  // value from the scratchpad. The two lowest bits end up 0.
  void Add(uint32_t address, uint64_t delta);

  // Binds a descriptor to a buffer until its address is written again. Returns
  // false if `address` is not that of a descriptor's address word.
  bool Patch(uint32_t address, uint64_t buffer, uint64_t offset);

 private:
  struct Descriptor {
    std::array<uint32_t, kDescriptorWords> words = {};
    uint8_t written = 0;  // A bit for each word.
    bool updated = false;
    size_t written_at = 0;
    std::optional<size_t> address_written_at;
    std::optional<uint64_t> buffer;
    uint64_t offset = 0;
  };

  Descriptor& At(uint32_t column, uint32_t id);
  // Null if `address` lies in no descriptor.
  Descriptor* Containing(uint32_t address);
  void StartTask(uint32_t address, uint32_t task);

  const TransferVisitor& visit_;
  std::vector<size_t>& address_words_;
  std::vector<Descriptor> descriptors_;  // Grows to the highest column used.
};

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_SHIM_REGISTERS_H_
