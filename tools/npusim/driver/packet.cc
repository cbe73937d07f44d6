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
// The start of an ELF's payload, which goes into that header.
constexpr uint64_t kElfFields = 16;
// What fits a message that is no chain. The rest is cut off without a word.
constexpr uint64_t kLonePayload = 76;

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

std::vector<Packet> Packet::Parts(const Buffers& buffers) const {
  if (opcode() != kChain) return {*this};
  const uint64_t count = Read32(0);
  if (kChainHandles + 8 * count > payload_.size()) return {};
  std::vector<Packet> parts;
  for (uint64_t i = 0; i < count; ++i) {
    auto buffer = buffers.Find(Read32(kChainHandles + 8 * i));
    if (buffer == nullptr) return {};
    parts.emplace_back(std::move(buffer));
  }
  return parts;
}

std::optional<Order> Packet::ToOrder(const Identity& identity) const {
  using Form = Order::Form;
  const bool modern = identity.family().modern && !identity.is_npu1();
  if (opcode() == kStartFullElf && modern) {
    return Order{Form::kFullElf, 0, {}, Read64(0), Read32(24)};
  }
  if (!unit() || payload_.empty()) return std::nullopt;
  if (opcode() == kStartUnit) return Order{Form::kRaw, *unit(), payload_};
  if (opcode() == kStartElf || (opcode() == kStartPreemptibleElf && modern)) {
    return Order{Form::kElf,
                 *unit(),
                 {},
                 Read64(0),
                 Read32(opcode() == kStartElf ? 8 : 24)};
  }
  return std::nullopt;
}

// More than a chain holds, if the driver refuses so many arguments.
uint64_t Packet::SlotBytes(const Family& family) const {
  const bool wide = family.always_chains;
  if (opcode() == kStartUnit) return (wide ? 52 : 8) + payload_.size();
  if (opcode() == kStartFullElf) return 56;
  const uint64_t arguments =
      payload_.size() -
      std::min(payload_.size(), opcode() == kStartElf ? kElfFields : 40);
  return arguments > (wide ? 104 : 136) ? kChainBytes + 1
                                        : (wide ? 52 : 24) + arguments;
}

std::vector<Order> Packet::Orders(std::span<const Packet> parts,
                                  const Identity& identity) const {
  const bool chained = opcode() == kChain || identity.family().always_chains;
  std::vector<Order> orders;
  uint64_t bytes = 0;
  for (const Packet& part : parts) {
    std::optional<Order> order = part.ToOrder(identity);
    if (chained) bytes += part.SlotBytes(identity.family());
    if (!order || part.opcode() != parts[0].opcode() || bytes > kChainBytes)
      return {};
    if (!chained) order->arguments = order->arguments.substr(0, kLonePayload);
    orders.push_back(*order);
  }
  return orders;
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
