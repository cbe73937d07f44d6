// The rings in SRAM through which the driver and the firmware talk, as in the
// driver's amdxdna_mailbox.c.

#ifndef NPUD_TOOLS_FIRMWARE_MAILBOX_H_
#define NPUD_TOOLS_FIRMWARE_MAILBOX_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "common/os/unique_fd.h"
#include "tools/firmware/part.h"

namespace npud::firmware {

// What every mailbox is made of.
struct Hardware {
  const Part& part;
  Registers registers;
  std::span<std::byte> sram;
  std::array<UniqueFd, kVectors> interrupts;  // Eventfds.
};

struct Message {
  uint32_t id = 0;
  uint32_t opcode = 0;
  std::string body;
};

// One direction of a mailbox, in the device's own addresses.
struct Ring {
  uint32_t head, tail, start, size;
};

// A pair of rings. Its number is also its MSI-X vector.
class Mailbox {
 public:
  // Empties the rings. `hardware` must outlive it.
  Mailbox(Hardware& hardware, uint32_t number);

  // The mailbox that has a message once this register has been written.
  static std::optional<uint32_t> RungBy(const Part& part, Register written);

  std::optional<Message> Receive();
  // The driver insists that `body` has exactly its structure's size.
  void Reply(const Message& request, const std::string& body);

  Ring requests() const;
  Ring replies() const;

 private:
  uint64_t& At(uint32_t offset) const;
  Ring Describe(uint32_t head, uint32_t tail, uint32_t start) const;
  char* Sram(const Ring& ring) const;

  Hardware& hardware_;
  const uint32_t number_;
};

}  // namespace npud::firmware

#endif  // NPUD_TOOLS_FIRMWARE_MAILBOX_H_
