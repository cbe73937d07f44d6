#include "tools/firmware/mailbox.h"

#include <sys/eventfd.h>

#include <cstring>
#include <string_view>
#include <utility>

#include "tools/firmware/wire.h"

namespace npud::firmware {
namespace {

// Each mailbox has a page of registers. The driver expects the interrupt's
// right after the head of the replies.
constexpr uint32_t kStride = 0x1000;
enum Offset : uint32_t {
  kRequestTail = 0x00,
  kRequestHead = 0x04,
  kReplyTail = 0x10,
  kReplyHead = 0x14,
  kInterrupt = 0x18,
};

constexpr uint32_t kRingBytes = 0x1000;
// In place of a header: the next message is at the ring's start.
constexpr uint32_t kWrap = 0xdead'face;

struct Header {
  uint32_t size, size_and_version, id, opcode;
};

}  // namespace

Mailbox::Mailbox(Hardware& hardware, uint32_t number)
    : hardware_(hardware), number_(number) {
  for (const uint32_t offset :
       {kRequestTail, kRequestHead, kReplyTail, kReplyHead, kInterrupt}) {
    At(offset) = 0;
  }
}

std::optional<uint32_t> Mailbox::RungBy(const Part& part, Register written) {
  const uint32_t offset = written.offset - part.mailboxes.offset;
  if (written.bar != part.mailboxes.bar || offset % kStride != kRequestTail ||
      offset / kStride >= kVectors) {
    return std::nullopt;
  }
  return offset / kStride;
}

uint64_t& Mailbox::At(uint32_t offset) const {
  const Register first = hardware_.part.mailboxes;
  return hardware_
      .registers[{first.bar, first.offset + number_ * kStride + offset}];
}

Ring Mailbox::Describe(uint32_t head, uint32_t tail, uint32_t start) const {
  const Part& part = hardware_.part;
  const uint32_t page =
      part.mailbox_address + part.mailboxes.offset + number_ * kStride;
  return {
      page + head, page + tail,
      part.sram_address + part.rings_offset + 2 * number_ * kRingBytes + start,
      kRingBytes};
}

Ring Mailbox::requests() const {
  return Describe(kRequestHead, kRequestTail, 0);
}

Ring Mailbox::replies() const {
  return Describe(kReplyHead, kReplyTail, kRingBytes);
}

char* Mailbox::Sram(const Ring& ring) const {
  return reinterpret_cast<char*>(
      &hardware_.sram[ring.start - hardware_.part.sram_address]);
}

std::optional<Message> Mailbox::Receive() {
  const std::string_view ring(Sram(requests()), kRingBytes);
  uint64_t& head = At(kRequestHead);
  if (head != At(kRequestTail) && Unpack<uint32_t>(ring, head) == kWrap)
    head = 0;
  const auto header = Unpack<Header>(ring, head);
  const uint64_t body = head + sizeof(Header);
  if (head == At(kRequestTail) || body + header.size > kRingBytes)
    return std::nullopt;
  head = body + header.size;
  return Message{header.id, header.opcode,
                 std::string(ring.substr(body, header.size))};
}

// The driver has too few requests in flight for their replies to fill the ring.
void Mailbox::Reply(const Message& request, const std::string& body) {
  const auto size = static_cast<uint32_t>(body.size());
  const std::string reply =
      Pack(Header{size, size | 1 << 16, request.id, request.opcode}) + body;
  char* ring = Sram(replies());
  uint64_t& tail = At(kReplyTail);
  if (tail + reply.size() + sizeof(kWrap) > kRingBytes) {
    std::memcpy(ring + std::exchange(tail, 0), &kWrap, sizeof(kWrap));
  }
  tail += reply.copy(ring + tail, reply.size());
  At(kInterrupt) = 1;
  if (const UniqueFd& vector = hardware_.interrupts[number_]; vector.valid()) {
    eventfd_write(vector.get(), 1);
  }
}

}  // namespace npud::firmware
