#include "tools/npusim/driver/command.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <map>
#include <string>
#include <string_view>

#include "xxhash.h"

namespace npud::sim {
namespace {

using formats::kHostAddressShift;

constexpr uint64_t kDeprecatedTransactionOpcode = 2;
constexpr uint64_t kTransactionOpcode = 3;
constexpr uint64_t kShiftedBuffers = 5;
// A command that moves this much would meet the watchdog, so it just hangs.
constexpr uint64_t kMostBytes = uint64_t{64} << 30;

// Where a packet keeps the instructions and the buffers.
struct Arguments {
  enum class Layout { kElf, kOpcodeFirst, kNoOpcode, kOverlay };
  Layout layout;
  std::string_view instructions;  // To the end of their buffer.
  uint64_t count = 0;
  uint64_t opcode = 0;
};
using Layout = Arguments::Layout;

// Firmware can fetch instructions and PDIs only from the heap.
std::string_view HeapBytes(const Buffers& buffers, uint64_t address) {
  const Window window = buffers.Resolve(address);
  if (window.buffer == nullptr || window.buffer->type != amdxdna::kBoDev) {
    return {};
  }
  return {window.data, window.size};
}

Arguments FindArguments(const Packet& packet, const Buffers& buffers) {
  const auto at = [&](uint64_t offset) {
    return HeapBytes(buffers, packet.Read64(offset));
  };
  if (packet.opcode() != Packet::kStartUnit) {
    const uint32_t bytes =
        packet.Read32(packet.opcode() == Packet::kStartElf ? 8 : 24);
    return {Layout::kElf, at(0).substr(0, bytes), bytes / 4};
  }
  if (const auto bytes = at(0); !bytes.empty()) {
    return {Layout::kNoOpcode, bytes, packet.Read32(8)};
  }
  if (const auto bytes = at(8); !bytes.empty()) {
    return {Layout::kOpcodeFirst, bytes, packet.Read32(16), packet.Read64(0)};
  }
  return {Layout::kOverlay, at(40), packet.Read32(48), packet.Read64(0)};
}

uint64_t BufferArgument(const Packet& packet, Layout layout, uint64_t index) {
  if (index >= packet.payload().size()) return 0;
  if (layout == Layout::kOverlay) {
    return packet.Read64(index < 4 ? 8 + 8 * index : 20 + 8 * index);
  }
  return packet.Read64((layout == Layout::kNoOpcode ? 16 : 20) + 8 * index);
}

Window Locate(const formats::ShimTransfer& shim, const Packet& packet,
              const Arguments& arguments, const Buffers& buffers) {
  if (arguments.layout == Layout::kElf || !shim.buffer) {
    return buffers.Resolve(shim.address >= kHostAddressShift
                               ? shim.address - kHostAddressShift
                               : shim.address);
  }
  uint64_t base = BufferArgument(packet, arguments.layout, *shim.buffer);
  // Whoever adds the shift, firmware, caller or compiler, the array needs it.
  const bool firmware_shifts = *shim.buffer < kShiftedBuffers &&
                               arguments.opcode != kDeprecatedTransactionOpcode;
  const uint64_t offset = formats::BufferOffset(shim);
  base += shim.offset - offset - (firmware_shifts ? 0 : kHostAddressShift);
  Window window = buffers.Resolve(base);
  if (offset >= window.size) return {base + offset};
  return {base + offset, window.buffer, window.data + offset,
          window.size - offset};
}

// Cuts the stream to its length. Returns false if the firmware would refuse it.
bool Delimit(Arguments& arguments, const Identity& identity) {
  std::string_view& stream = arguments.instructions;
  // The deprecated flow wraps the transaction in an operation of its own.
  if (arguments.opcode == kDeprecatedTransactionOpcode && stream.size() > 8 &&
      !formats::ReadTransactionHeader(stream)) {
    stream.remove_prefix(8);
  }
  const auto header = formats::ReadTransactionHeader(stream);
  const bool wants_transaction =
      arguments.opcode == kTransactionOpcode ||
      arguments.opcode == kDeprecatedTransactionOpcode;
  if (arguments.layout == Layout::kOpcodeFirst &&
      (arguments.opcode > kTransactionOpcode ||
       header.has_value() != wants_transaction)) {
    return false;
  }
  if (header) {
    stream = stream.substr(0, header->bytes);
    return (header->device == 3) == identity.is_npu1();
  }
  // The count is in words, or in bytes if that many words would not fit.
  const uint64_t count = arguments.count;
  stream = stream.substr(0, 4 * count <= stream.size() ? 4 * count : count);
  return !stream.empty();
}

// A full ELF brings its design in load operations, whose addresses XRT has set.
void LoadPdis(std::string& stream, const Buffers& buffers, Design& design) {
  struct Load {
    uint8_t opcode, unused[3];
    uint32_t size;
    uint64_t address;
  } load;
  std::map<uint64_t, Design> seen;
  for (size_t at = 0; at + sizeof(load) <= stream.size(); at += 4) {
    std::memcpy(&load, &stream[at], sizeof(load));
    if (load.opcode != 8) continue;
    const std::string_view pdi = HeapBytes(buffers, load.address);
    if (pdi.empty()) continue;
    const auto [entry, is_new] = seen.try_emplace(load.address);
    if (is_new) entry->second = ReadDesign(pdi);
    design = entry->second;
    std::memcpy(&stream[at + offsetof(Load, address)], &design.digest, 8);
  }
}

bool Supported(const Packet& packet, const Identity& identity) {
  switch (packet.opcode()) {
    case Packet::kStartUnit:
    case Packet::kStartElf:
      return !packet.payload().empty();
    case Packet::kStartPreemptibleElf:
    case Packet::kStartFullElf:
      return !identity.is_npu1() && identity.driver != Driver::kMainlineOld;
    default:
      return false;
  }
}

}  // namespace

std::optional<Command> Decode(const Packet& packet, const Identity& identity,
                              std::span<const Design> units,
                              const Buffers& buffers) {
  if (!Supported(packet, identity)) return std::nullopt;
  Command rejected{.fails = true};
  Command command;
  uint32_t unit = 0;
  if (packet.opcode() != Packet::kStartFullElf) {
    if (!packet.unit()) return std::nullopt;
    unit = *packet.unit();
    if (unit < units.size()) {
      command.design = units[unit];
    } else if (packet.opcode() == Packet::kStartUnit || !units.empty()) {
      return rejected;
    }
  }
  Arguments arguments = FindArguments(packet, buffers);
  if (!Delimit(arguments, identity)) return rejected;

  std::string anonymous(arguments.instructions);  // Loses its addresses.
  uint64_t bytes = 0;
  const auto walk = formats::ReadTransactionHeader(arguments.instructions)
                        ? formats::WalkTransaction
                        : formats::WalkSequence;
  const formats::WalkResult result =
      walk(arguments.instructions, [&](const formats::ShimTransfer& shim) {
        if (!shim.written_at || shim.geometry.length == 0) return;
        const size_t address = std::min(*shim.written_at + 4, anonymous.size());
        std::fill_n(anonymous.begin() + address,
                    std::min<size_t>(6, anonymous.size() - address), 0);
        command.transfers.push_back(
            {shim, Locate(shim, packet, arguments, buffers)});
        bytes = std::min(bytes + command.transfers.back().bytes(), kMostBytes);
      });
  if (result.end == formats::WalkResult::End::kDamaged) return rejected;
  if (result.loads_pdi) LoadPdis(anonymous, buffers, command.design);
  command.digest = XXH3_64bits_withSeed(anonymous.data(), anonymous.size(),
                                        command.design.digest + unit);
  if (bytes == kMostBytes || command.design.generation.value_or(
                                 identity.generation) != identity.generation) {
    return Command{.hangs = true};
  }
  command.hangs = command.design.function == Function::kHang;
  return command;
}

Nanos DmaTime(const Command& command, const Settings& settings) {
  const auto time = [](uint64_t bytes, int64_t mbps) -> Nanos {
    return mbps == 0 ? 0 : bytes * 1000 / mbps;
  };
  std::array<std::array<uint64_t, 16>, 2> by_channel{};
  std::array<uint64_t, 2> by_direction{};
  Nanos longest = 0;
  for (const Transfer& transfer : command.transfers) {
    const uint32_t channel = transfer.shim.column * 2 + transfer.shim.channel;
    longest = std::max(
        {longest,
         time(by_channel[transfer.writes()][channel % 16] += transfer.bytes(),
              settings.channel_mbps),
         time(by_direction[transfer.writes()] += transfer.bytes(),
              settings.dma_mbps)});
  }
  return longest;
}

}  // namespace npud::sim
