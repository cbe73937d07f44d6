// XRT's command packet: a header word, masks that choose a compute unit, and a
// payload. XRT polls the state in the header.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_PACKET_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_PACKET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tools/npusim/array/command.h"
#include "tools/npusim/driver/buffers.h"

namespace npud::sim {

class Packet {
 public:
  enum Opcode : uint32_t {
    kStartUnit = 0,  // The payload is the kernel's arguments.
    kChain = 19,
    kStartElf = 20,  // The payload begins with the instructions' address.
    kStartPreemptibleElf = 21,
    kStartFullElf = 22,
  };
  enum State : uint32_t {
    kNew = 1,
    kCompleted = 4,
    kError = 5,
    kAbort = 6,
    kTimeout = 8,
  };

  // REQUIRES: `buffer` is not null.
  explicit Packet(std::shared_ptr<Buffer> buffer);

  uint32_t opcode() const { return header_ >> 23 & 0x1f; }
  std::optional<uint32_t> unit() const;
  // Empty if the header is malformed.
  std::string_view payload() const { return payload_; }

  // A field of the payload, or 0 past its end.
  uint64_t Read64(uint64_t offset) const;
  uint32_t Read32(uint64_t offset) const;

  // The packets of a chain, or else this one. Empty if one is missing.
  std::vector<Packet> Parts(const Buffers& buffers) const;
  // What the driver sends to the firmware for those. Empty if it drops them
  // without telling anyone.
  std::vector<Order> Orders(std::span<const Packet> parts,
                            const Identity& identity) const;

  void SetState(State state);
  void SetFailedIndex(uint32_t index);  // Of a chain.
  // Overwrites all but the header, as the driver does after a failure.
  void Scribble(bool health_report);

 private:
  std::optional<Order> ToOrder(const Identity& identity) const;
  uint64_t SlotBytes(const Family& family) const;

  uint32_t* words() const { return reinterpret_cast<uint32_t*>(buffer_->data); }

  std::shared_ptr<Buffer> buffer_;
  uint32_t header_;
  uint32_t masks_;
  std::string_view payload_;
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_PACKET_H_
