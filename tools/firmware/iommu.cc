#include "tools/firmware/iommu.h"

#include <cstring>
#include <numeric>

#include "tools/firmware/part.h"
#include "tools/firmware/wire.h"

namespace npud::firmware {
namespace {

enum Offset : uint32_t {
  kVersion = 0x00,
  kCapabilities = 0x08,
  kExtendedCapabilities = 0x10,
  kCommand = 0x18,
  kStatus = 0x1c,
  kRootTable = 0x20,
  kQueueHead = 0x80,
  kQueueTail = 0x88,
  kQueueAddress = 0x90,
};

constexpr uint64_t kAddressBits = 0x000f'ffff'ffff'f000;
constexpr uint64_t kPresent = 1;
constexpr uint64_t kWritable = 2;
constexpr uint64_t kLargePage = 0x80;

}  // namespace

std::string DmarTable(uint32_t address) {
  const std::string endpoint = {1, 8, 0, 0, 0, 0, kPciDevice, 0};
  const std::string body =
      // Addresses have 48 bits.
      Words({47, 0, 0}) +
      // One unit: its type, length and registers, and then what it serves.
      Words({24 << 16, 0, address, 0}) + endpoint +
      // Every root port allows address translation services.
      Words({2 | 8 << 16, 1});
  const std::string origin =
      "NPUD  NPUDVTD " + Words({1}) + "NPUD" + Words({1});
  std::string table = "DMAR" +
                      Words({static_cast<uint32_t>(36 + body.size())}) +
                      std::string{1, 0} + origin + body;
  table[9] = static_cast<char>(-std::accumulate(table.begin(), table.end(), 0));
  return table;
}

uint64_t Iommu::Read(uint32_t offset) const {
  switch (offset) {
    case kVersion:
      return 0x10;
    case kCapabilities:
      return 0x81d2'008c'222f'0606;
    case kExtendedCapabilities:  // Scalable mode, with coherent page walks.
      return 0x1'8d7a'2000'0f47;
    case kStatus:
      return status_;
    case kRootTable:
      return root_table_;
    case kQueueHead:
      return queue_head_;
    case kQueueTail:
      return queue_tail_;
    case kQueueAddress:
      return queue_;
    default:
      return 0;
  }
}

void Iommu::Write(uint32_t offset, uint64_t value) {
  constexpr uint32_t kTranslating = 1U << 31;
  constexpr uint32_t kRootTableSet = 1 << 30;
  constexpr uint32_t kQueueing = 1 << 26;
  if (offset == kCommand) {
    status_ = (value & (kTranslating | kQueueing | kRootTableSet)) |
              (status_ & kRootTableSet);
  } else if (offset == kRootTable) {
    root_table_ = value;
  } else if (offset == kQueueAddress) {
    queue_ = value;
    queue_head_ = 0;
  } else if (offset == kQueueTail) {
    queue_tail_ = value;
    CompleteInvalidations();
  }
}

// With no cache, only the descriptors that ask for an answer need work.
void Iommu::CompleteInvalidations() {
  const uint64_t stride = (queue_ & 0x800) != 0 ? 32 : 16;
  const uint64_t size = uint64_t{4096} << (queue_ & 7);
  if (queue_tail_ >= size || queue_tail_ % stride != 0) return;
  for (; queue_head_ != queue_tail_;
       queue_head_ = (queue_head_ + stride) % size) {
    const uint64_t descriptor = Entry(queue_, queue_head_ / 8);
    char* answer = Physical(Entry(queue_, queue_head_ / 8 + 1) & ~uint64_t{3});
    constexpr uint64_t kWaitWithStatus = 0x25;
    if ((descriptor & 0x2f) == kWaitWithStatus && answer != nullptr) {
      const auto status = static_cast<uint32_t>(descriptor >> 32);
      std::memcpy(answer, &status, sizeof(status));
    }
  }
}

char* Iommu::Physical(uint64_t address) const {
  return address < ram_.size() ? reinterpret_cast<char*>(&ram_[address])
                               : nullptr;
}

uint64_t Iommu::Entry(uint64_t table, uint64_t index) const {
  uint64_t entry = 0;
  if (const char* at = Physical((table & kAddressBits) + 8 * index)) {
    std::memcpy(&entry, at, sizeof(entry));
  }
  return entry;
}

char* Iommu::Translate(uint32_t pasid, uint64_t address, bool write) const {
  // Indices count 8-byte words: 4 for a device, and 8 for a PASID.
  const uint64_t directory =
      Entry(Entry(root_table_, 0), 4 * (uint64_t{kPciDevice} << 3));
  const uint64_t pasids = Entry(directory, pasid / 64);
  const uint64_t first = 8 * uint64_t{pasid % 64};
  const uint64_t mode = Entry(pasids, first);
  if ((directory & pasids & mode & kPresent) == 0 || address >> 48 != 0)
    return nullptr;

  enum Kind { kFirstStage = 1, kPassThrough = 4 };
  const uint64_t kind = mode >> 6 & 7;
  if (kind == kPassThrough) return Physical(address);
  uint64_t entry = kind == kFirstStage ? Entry(pasids, first + 2) : mode;
  for (int shift = 39;; shift -= 9) {
    entry = Entry(entry, address >> shift & 511);
    if ((entry & kPresent) == 0 || (write && (entry & kWritable) == 0))
      return nullptr;
    if (shift == 12 || (entry & kLargePage) != 0) {
      const uint64_t within = (uint64_t{1} << shift) - 1;
      return Physical((entry & kAddressBits & ~within) | (address & within));
    }
  }
}

}  // namespace npud::firmware
