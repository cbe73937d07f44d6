#include "tools/npusim/driver/packet.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "tools/npusim/driver/pages.h"

namespace npud::sim {
namespace {

constexpr uint32_t kStateMask = 0xf;
constexpr uint64_t kChainHandles = 24;  // The offset of the list.
// The driver copies a submission's payloads into one page, each with a header.
constexpr uint64_t kChainBytes = 4096;
constexpr uint64_t kSlotHeader = 52;

}  // namespace

Packet::Packet(std::shared_ptr<Buffer> buffer)
    : buffer_(std::move(buffer)),
      header_(words()[0]),
      masks_(opcode() == kChain ? 0 : 1 + (header_ >> 10 & 3)) {
  const uint64_t count = header_ >> 12 & 0x7ff;
  if (count > masks_ && 4 * (count + 1) <= RoundUp(buffer_->size, kPageSize)) {
    payload_ = {buffer_->data + 4 * (1 + masks_), 4 * (count - masks_)};
  }
}

std::optional<uint32_t> Packet::unit() const {
  for (uint32_t i = 1; i <= masks_; ++i) {
    if (words()[i] != 0) return std::countr_zero(words()[i]);
  }
  return std::nullopt;
}

uint32_t Packet::Read32(uint64_t offset) const {
  uint32_t value = 0;
  if (offset < payload_.size()) {
    payload_.copy(reinterpret_cast<char*>(&value), sizeof(value), offset);
  }
  return value;
}

uint64_t Packet::Read64(uint64_t offset) const {
  return Read32(offset) | uint64_t{Read32(offset + 4)} << 32;
}

std::vector<Packet> Packet::Commands(const Buffers& buffers) const {
  if (opcode() != kChain) return {*this};
  const uint64_t count = Read32(0);
  if (kChainHandles + 8 * count > payload_.size()) return {};
  std::vector<Packet> commands;
  uint64_t bytes = 0;
  for (uint64_t i = 0; i < count; ++i) {
    auto buffer = buffers.Find(Read32(kChainHandles + 8 * i));
    if (buffer == nullptr) return {};
    const Packet& command = commands.emplace_back(std::move(buffer));
    bytes += kSlotHeader;
    if (command.opcode() != kStartFullElf) bytes += command.payload().size();
    if (command.opcode() != commands[0].opcode() || bytes > kChainBytes) {
      return {};
    }
  }
  return commands;
}

void Packet::SetState(State state) {
  std::atomic_ref(words()[0]).store((header_ & ~kStateMask) | state);
}

void Packet::SetFailedIndex(uint32_t index) { words()[3] = index; }

void Packet::Scribble(bool health_report) {
  std::memset(words() + 1, 0xff, RoundUp(buffer_->size, kPageSize) - 4);
  // Version 1, for AIE2, with no fatal error: the cores merely wait.
  constexpr uint32_t kReport[8] = {1};
  if (health_report) std::ranges::copy(kReport, words() + 1);
}

}  // namespace npud::sim
