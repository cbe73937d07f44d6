#include "tools/firmware/npu.h"

#include <utility>

namespace npud::firmware {
namespace {

// As in the driver's aie_psp.c and aie_smu.c.
constexpr uint64_t kPspReady = 0x8000'0000;
constexpr uint64_t kPspStart = 2;
constexpr uint64_t kPspStop = 3;
constexpr uint64_t kSmuDone = 1;

}  // namespace

Npu::Npu(const Part& part, std::span<std::byte> sram)
    : hardware_{
          .part = part,
          .registers = {{part.psp_command, kPspReady}, {part.psp_wait_mode, 1}},
          .sram = sram},
      config_(part) {}

uint64_t Npu::ReadRegister(Register at) {
  return at.bar == kIommuBar ? iommu_.Read(at.offset) : hardware_.registers[at];
}

void Npu::WriteRegister(Register at, uint64_t value) {
  if (at.bar == kIommuBar) return iommu_.Write(at.offset, value);
  const Part& part = hardware_.part;
  hardware_.registers[at] = value;
  if (at == part.smu_doorbell && value != 0) {
    hardware_.registers[part.smu_result] = kSmuDone;
  } else if (at == part.psp_doorbell && value != 0) {
    RunPspCommand();
  } else if (const auto mailbox = Mailbox::RungBy(part, at);
             mailbox && firmware_) {
    firmware_->OnDoorbell(*mailbox);
  }
}

// The image that the driver hands over is never looked at.
void Npu::RunPspCommand() {
  const Part& part = hardware_.part;
  const uint64_t command =
      std::exchange(hardware_.registers[part.psp_command], kPspReady);
  if (command == kPspStart) {
    firmware_.emplace(hardware_, iommu_, config_.controls());
  } else if (command == kPspStop) {
    firmware_.reset();
    ++config_.controls().suspends;
  }
  hardware_.registers[part.psp_result] = 0;
}

Firmware::Clock::time_point Npu::Advance() {
  return firmware_ ? firmware_->Advance() : Firmware::Clock::time_point::max();
}

}  // namespace npud::firmware
