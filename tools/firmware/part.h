// Where each NPU keeps its registers, as the driver's npu1_regs.c and
// npu4_regs.c expect them.

#ifndef NPUD_TOOLS_FIRMWARE_PART_H_
#define NPUD_TOOLS_FIRMWARE_PART_H_

#include <array>
#include <compare>
#include <cstdint>
#include <map>

#include "common/base/generation.h"

namespace npud::firmware {

inline constexpr uint32_t kMsixBar = 1;
inline constexpr uint32_t kSramBar = 2;
// No NPU has this one. It holds the IOMMU's registers; see iommu.h.
inline constexpr uint32_t kIommuBar = 3;
inline constexpr uint32_t kVectors = 32;
// Bus 0, device 0x0a, function 0, where QEMU must put the NPU.
inline constexpr uint8_t kPciDevice = 0x0a;

struct Register {
  uint32_t bar = 0;
  uint32_t offset = 0;
  auto operator<=>(const Register&) const = default;
};

// Plain registers, which read as what was last written.
using Registers = std::map<Register, uint64_t>;

struct Part {
  Generation generation;
  uint16_t device_id;
  uint8_t revision;
  uint32_t contexts;
  uint16_t columns;
  uint32_t protocol_major, protocol_minor;
  std::array<uint32_t, 6> bar_sizes;

  // The device's own addresses for two BARs, and where in them this firmware
  // puts its mailboxes.
  uint32_t sram_address, rings_offset, alive_offset;
  uint32_t mailbox_address;
  Register mailboxes;

  Register psp_command, psp_doorbell, psp_result, psp_wait_mode;
  Register smu_doorbell, smu_result;
};

inline constexpr Part kNpu1 = {
    .generation = Generation::kNpu1,
    .device_id = 0x1502,
    .revision = 0,
    .contexts = 6,
    .columns = 5,
    .protocol_major = 5,
    .protocol_minor = 8,
    .bar_sizes = {512 << 10, 8 << 10, 256 << 10, 4 << 10, 256 << 10, 0},
    .sram_address = 0x308'0000,
    .rings_offset = 0,
    .alive_offset = 0x3'f000,
    .mailbox_address = 0x30c'0000,
    .mailboxes = {4, 0x1'0000},
    .psp_command = {0, 0x1'00a0},
    .psp_doorbell = {0, 0x1'0090},
    .psp_result = {0, 0x1'00a4},
    .psp_wait_mode = {0, 0x1'0034},
    .smu_doorbell = {0, 0x1'0094},
    .smu_result = {0, 0x1'00b0},
};

inline constexpr Part kNpu2 = {
    .generation = Generation::kNpu2,
    .device_id = 0x17f0,
    .revision = 0x10,
    .contexts = 16,
    .columns = 8,
    .protocol_major = 7,
    .protocol_minor = 0,
    .bar_sizes = {1 << 20, 8 << 10, 512 << 10, 4 << 10, 4 << 10, 4 << 10},
    .sram_address = 0x360'0000,
    .rings_offset = 0x4'0000,
    .alive_offset = 0x1'e000,
    .mailbox_address = 0x300'0000,
    .mailboxes = {0, 0xc'0000},
    .psp_command = {4, 0xaec},
    .psp_doorbell = {4, 0xa24},
    .psp_result = {0, 0x1'0078},
    .psp_wait_mode = {0, 0x1'003c},
    .smu_doorbell = {5, 0},
    .smu_result = {5, 0x9f4},
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_PART_H_
