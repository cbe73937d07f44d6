#include "tools/npusim/array/command.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <map>
#include <string>

#include "xxhash.h"

namespace npud::sim {
namespace {

using formats::kHostAddressShift;

constexpr uint64_t kDeprecatedTransactionOpcode = 2;
constexpr uint64_t kTransactionOpcode = 3;
constexpr uint64_t kHeaderBytes = 16;
constexpr uint32_t kScratchpadBytes = 1024;  // All that an update can name.
constexpr size_t kAddressBytes = 6;
constexpr uint64_t kMostBytes = uint64_t{64} << 30;

// A field of the arguments, or 0 past their end.
template <typename T>
T Read(const Order& order, uint64_t offset) {
  T value = 0;
  if (offset < order.arguments.size()) {
    order.arguments.copy(reinterpret_cast<char*>(&value), sizeof(T), offset);
  }
  return value;
}

// Where a command keeps the instructions and the buffers.
struct Signature {
  enum class Layout { kElf, kOpcodeFirst, kNoOpcode, kOverlay };
  Layout layout;
  uint64_t instructions = 0;
  uint64_t count = 0;
  uint64_t opcode = 0;
};
using Layout = Signature::Layout;

Signature FindSignature(const Order& order, const Memory& memory) {
  if (order.form != Order::Form::kRaw) {
    return {Layout::kElf, order.instructions, order.instruction_bytes / 4};
  }
  const auto at = [&](uint64_t offset) {
    return Read<uint64_t>(order, offset);
  };
  if (!memory.Heap(at(0), 1).empty()) {
    return {Layout::kNoOpcode, at(0), Read<uint32_t>(order, 8)};
  }
  if (!memory.Heap(at(8), 1).empty()) {
    return {Layout::kOpcodeFirst, at(8), Read<uint32_t>(order, 16), at(0)};
  }
  return {Layout::kOverlay, at(40), Read<uint32_t>(order, 48), at(0)};
}

uint64_t BufferArgument(const Order& order, Layout layout, uint64_t index) {
  if (index >= order.arguments.size()) return 0;
  // A sequence calls an overlay's last buffer, its control packets, 5.
  if (layout == Layout::kOverlay && index == 5) index = 4;
  const uint64_t first = layout == Layout::kNoOpcode               ? 16
                         : layout == Layout::kOverlay && index < 4 ? 8
                                                                   : 20;
  return Read<uint64_t>(order, first + 8 * index);
}

Window Locate(const formats::ShimTransfer& shim, const Order& order,
              const Signature& signature, bool sequence, const Memory& memory) {
  if (signature.layout == Layout::kElf || !shim.buffer) {
    return memory.Resolve(shim.address >= kHostAddressShift
                              ? shim.address - kHostAddressShift
                              : shim.address);
  }
  uint64_t base = BufferArgument(order, signature.layout, *shim.buffer);
  // Whoever adds the shift, firmware, caller or compiler, the array needs it.
  const bool firmware_shifts =
      (sequence || *shim.buffer < formats::kBuffersShiftedByFirmware) &&
      signature.opcode != kDeprecatedTransactionOpcode;
  const uint64_t offset = sequence ? shim.offset : formats::BufferOffset(shim);
  base += shim.offset - offset - (firmware_shifts ? 0 : kHostAddressShift);
  Window window = memory.Resolve(base);
  if (offset >= window.size) return {base + offset};
  window.address += offset;
  window.data += offset;
  window.size -= offset;
  return window;
}

// The stream, cut to its length. Empty if the firmware would refuse it.
std::string_view Fetch(const Signature& signature, Generation generation,
                       const Memory& memory) {
  uint64_t address = signature.instructions;
  const auto header_at = [&](uint64_t start) {
    const std::string_view bytes = memory.Heap(start, kHeaderBytes);
    return formats::IsTransaction(bytes) ? formats::ReadTransactionHeader(bytes)
                                         : std::nullopt;
  };
  // The deprecated flow wraps the transaction in an operation of its own.
  if (signature.opcode == kDeprecatedTransactionOpcode && !header_at(address)) {
    address += 8;
  }
  const auto header = header_at(address);
  const bool wants_transaction =
      signature.opcode == kTransactionOpcode ||
      signature.opcode == kDeprecatedTransactionOpcode;
  if (signature.layout == Layout::kOpcodeFirst &&
      (signature.opcode > kTransactionOpcode ||
       header.has_value() != wants_transaction)) {
    return {};
  }
  if (header) {
    // AMD validates npu1 with streams that state npu2. Nothing shows the
    // reverse.
    const bool fits = generation == Generation::kNpu1 || header->device != 3;
    return fits ? memory.Heap(address, header->bytes) : std::string_view();
  }
  // The count is in words, or in bytes if that many words would not fit.
  const std::string_view words = memory.Heap(address, 4 * signature.count);
  return words.size() == 4 * signature.count ? words
                                             : words.substr(0, signature.count);
}

// A full ELF brings its design in load operations, whose addresses XRT has set.
// This blanks them.
std::vector<PdiLoad> TakeLoads(std::string& stream, const Memory& memory) {
  struct Load {
    uint8_t opcode, unused[3];
    uint32_t size;
    uint64_t address;
  } load;
  std::map<uint64_t, Design> seen;
  std::vector<PdiLoad> loads;
  for (size_t at = 0; at + sizeof(load) <= stream.size(); at += 4) {
    std::memcpy(&load, &stream[at], sizeof(load));
    if (load.opcode != 8) continue;
    const std::string_view pdi = memory.Pdi(load.address);
    if (pdi.empty()) continue;
    const auto [entry, is_new] = seen.try_emplace(load.address);
    if (is_new) entry->second = ReadDesign(pdi);
    loads.push_back({load.address, entry->second});
    std::memset(&stream[at + offsetof(Load, address)], 0, 8);
  }
  return loads;
}

}  // namespace

Command Decode(const Order& order, Generation generation,
               std::span<const Design> units, const Memory& memory) {
  Command command;
  if (order.form != Order::Form::kFullElf) {
    if (order.unit < units.size()) {
      command.design = units[order.unit];
    } else if (order.form == Order::Form::kRaw || !units.empty()) {
      return {.rejected = true};
    }
  }
  const Signature signature = FindSignature(order, memory);
  const std::string_view stream = Fetch(signature, generation, memory);
  if (stream.empty()) return {.rejected = true};

  uint64_t bytes = 0;
  const bool sequence = !formats::IsTransaction(stream);
  std::string_view scratchpad;
  const auto read = [&](uint64_t address, uint32_t size) {
    return scratchpad = memory.Heap(address, std::min(size, kScratchpadBytes));
  };
  const auto walk = [&](const formats::TransferVisitor& visit) {
    return sequence ? formats::WalkSequence(stream, visit)
                    : formats::WalkWithScratchpad(stream, read, visit);
  };
  const formats::WalkResult result =
      walk([&](const formats::ShimTransfer& shim) {
        if (!shim.written_at || shim.geometry.length == 0) return;
        command.transfers.push_back(
            {shim, Locate(shim, order, signature, sequence, memory)});
        bytes = std::min(bytes + command.transfers.back().bytes(), kMostBytes);
      });
  if (result.end == formats::WalkResult::End::kDamaged) {
    return {.rejected = true};
  }
  if (bytes == kMostBytes) return {.endless = true};
  std::string anonymous(stream);  // Loses its addresses.
  for (const size_t at : result.address_words) {
    std::fill_n(anonymous.begin() + at,
                std::min(kAddressBytes, anonymous.size() - at), 0);
  }
  if (result.loads_pdi) command.loads = TakeLoads(anonymous, memory);
  anonymous += scratchpad;  // Cores read it too.
  command.digest =
      XXH3_64bits_withSeed(anonymous.data(), anonymous.size(), order.unit);
  return command;
}

}  // namespace npud::sim
