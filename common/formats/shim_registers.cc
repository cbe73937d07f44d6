#include "common/formats/shim_registers.h"

#include <algorithm>
#include <bitset>

#include "common/formats/bytes.h"

namespace npud::formats {
namespace {

constexpr uint32_t kAddressWord = 1;
constexpr uint32_t kIterationWord = 6;
constexpr uint32_t kChainWord = 7;
// Words 0 and 3 to 6: the length, the three dimensions and the iteration.
constexpr uint8_t kGeometryWords = 0b0111'1001;

constexpr uint32_t Column(uint32_t address) { return address >> 25; }
// The row is included, so only a shim's registers equal their plain offsets.
constexpr uint32_t Register(uint32_t address) { return Bits(address, 0, 25); }
constexpr uint32_t WordIndex(uint32_t address) { return Bits(address, 2, 3); }

// The queues are 0x1D204 and 0x1D20C, which write host memory, and 0x1D214 and
// 0x1D21C, which read it.
constexpr bool IsTaskQueue(uint32_t address) {
  return (Register(address) & ~uint32_t{0x18}) == 0x1D204;
}

Geometry DecodeGeometry(
    const std::array<uint32_t, ShimRegisters::kDescriptorWords>& words) {
  const uint32_t last_iteration = Bits(words[kIterationWord], 20, 6);
  return {
      .length = words[0],
      .wrap0 = Bits(words[3], 20, 10),
      .stride0 = Bits(words[3], 0, 20) + 1,
      .wrap1 = Bits(words[4], 20, 10),
      .stride1 = Bits(words[4], 0, 20) + 1,
      .stride2 = Bits(words[5], 0, 20) + 1,
      .iteration = std::min(Bits(words[kIterationWord], 26, 6), last_iteration),
      .iterations = last_iteration + 1,
      .iteration_stride = Bits(words[kIterationWord], 0, 20) + 1,
  };
}

}  // namespace

void ShimRegisters::Write(uint32_t address, uint32_t value, size_t position,
                          uint32_t mask) {
  if (IsTaskQueue(address)) {
    StartTask(address, value & mask);
    return;
  }
  Descriptor* descriptor = Containing(address);
  if (descriptor == nullptr) return;
  const uint32_t word = WordIndex(address);
  descriptor->words[word] = (descriptor->words[word] & ~mask) | (value & mask);
  if (mask == UINT32_MAX) descriptor->written |= 1 << word;
  if (word == 0) descriptor->written_at = position;
  // A whole new descriptor has been written by its last word.
  if (word == kChainWord) descriptor->updated = false;
  if (word == kAddressWord) {
    if (address_words_.empty() || address_words_.back() != position) {
      address_words_.push_back(position);
    }
    descriptor->address_written_at = position;
    descriptor->buffer.reset();
    descriptor->offset = 0;
  }
}

void ShimRegisters::Add(uint32_t address, uint64_t delta) {
  constexpr uint32_t kAligned = ~uint32_t{3};
  if (IsTaskQueue(address)) return StartTask(address, delta & kAligned);
  Descriptor* descriptor = Containing(address);
  const uint32_t word = WordIndex(address);
  if (descriptor == nullptr || word == kChainWord) return;
  descriptor->updated = true;
  uint32_t& low = descriptor->words[word];
  uint32_t& high = descriptor->words[word + 1];
  const uint64_t sum =
      (uint64_t{Bits(high, 0, 16)} << 32 | (low & kAligned)) + delta;
  low = sum & kAligned;
  high = (high & 0xFFFF0000) | Bits(sum >> 32, 0, 16);
}

bool ShimRegisters::Patch(uint32_t address, uint64_t buffer, uint64_t offset) {
  Descriptor* descriptor = Containing(address);
  if (descriptor == nullptr || WordIndex(address) != kAddressWord) return false;
  descriptor->buffer = buffer;
  descriptor->offset = offset;
  return true;
}

ShimRegisters::Descriptor& ShimRegisters::At(uint32_t column, uint32_t id) {
  const size_t needed = size_t{column + 1} * kDescriptors;
  if (descriptors_.size() < needed) descriptors_.resize(needed);
  return descriptors_[column * kDescriptors + id];
}

ShimRegisters::Descriptor* ShimRegisters::Containing(uint32_t address) {
  const uint32_t offset = Register(address) - DescriptorAddress(0, 0);
  const uint32_t id = offset / (kDescriptorWords * kWordBytes);
  if (id >= kDescriptors || offset % kWordBytes != 0) return nullptr;
  return &At(Column(address), id);
}

void ShimRegisters::StartTask(uint32_t address, uint32_t task) {
  ShimTransfer transfer = {
      .direction = Bits(address, 4, 1) ? Direction::kRead : Direction::kWrite,
      .column = Column(address),
      .channel = Bits(address, 3, 1),
      .executions = Bits(task, 16, 8) + 1,
  };
  std::bitset<kDescriptors> seen;
  for (uint32_t id = Bits(task, 0, 4); !seen[id];) {
    seen[id] = true;
    Descriptor& descriptor = At(transfer.column, id);
    auto& words = descriptor.words;
    transfer.descriptor = id;
    transfer.written_at.reset();
    if ((descriptor.written & kGeometryWords) == kGeometryWords) {
      transfer.written_at = descriptor.written_at;
    }
    transfer.address_written_at = descriptor.address_written_at;
    transfer.updated = descriptor.updated;
    transfer.buffer = descriptor.buffer;
    transfer.offset = descriptor.offset;
    transfer.address = uint64_t{Bits(words[2], 0, 16)} << 32 | words[1];
    transfer.geometry = DecodeGeometry(words);
    visit_(transfer);

    // The DMA engine keeps its place in the descriptor, for the next task.
    const uint32_t next = (transfer.geometry.iteration + transfer.executions) %
                          transfer.geometry.iterations;
    words[kIterationWord] = Bits(words[kIterationWord], 0, 26) | next << 26;

    if (!Bits(words[kChainWord], 26, 1)) break;
    id = Bits(words[kChainWord], 27, 4);
  }
}

}  // namespace npud::formats
