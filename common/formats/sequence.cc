// The DPU sequence, which came before transactions. An operation's first word
// is opcode << 24 | column << 16 | row << 8 | extra.

#include <string>

#include "common/formats/bytes.h"
#include "common/formats/shim_dma.h"
#include "common/formats/shim_registers.h"

namespace npud::formats {
namespace {

constexpr uint32_t kPreambleWords = 0x11;
constexpr uint32_t kPreambleMark = 0x01000405;

enum Opcode : uint8_t { kWrite = 2, kWait = 3, kWriteDescriptor = 6 };

// 0 for an unknown operation.
size_t WordsOf(uint32_t opcode) {
  switch (opcode) {
    case kWrite:
      return 3;
    case kWait:
      return 2;
    case kWriteDescriptor:
      return 2 + ShimRegisters::kDescriptorWords;
    default:
      return 0;
  }
}

void Apply(std::string_view stream, size_t at, ShimRegisters& shim) {
  const uint32_t head = Load<uint32_t>(stream, at);
  const uint32_t column = Bits(head, 16, 8);
  if (column >= ShimRegisters::kColumns) return;
  const size_t data_at = at + 2 * kWordBytes;
  if (head >> 24 == kWrite && Bits(head, 8, 8) == 0) {
    const uint32_t offset = Bits(Load<uint32_t>(stream, at + 4), 0, 20);
    shim.Write(ShimRegisters::Address(column, 0, offset),
               Load<uint32_t>(stream, data_at), data_at);
  } else if (head >> 24 == kWriteDescriptor) {
    const uint32_t address =
        ShimRegisters::DescriptorAddress(column, Bits(head, 0, 4));
    for (uint32_t word = 0; word < ShimRegisters::kDescriptorWords; ++word) {
      const size_t position = data_at + word * kWordBytes;
      shim.Write(address + word * kWordBytes, Load<uint32_t>(stream, position),
                 position);
    }
    shim.Patch(address + kWordBytes, Bits(head, 4, 4),
               Load<uint32_t>(stream, data_at + kWordBytes));
  }
}

}  // namespace

bool HasLegacyPreamble(std::string_view stream) {
  return Load<uint32_t>(stream, 0) == kPreambleWords &&
         Load<uint32_t>(stream, kWordBytes) == kPreambleMark;
}

WalkResult WalkSequence(std::string_view stream, const TransferVisitor& visit) {
  size_t at = HasLegacyPreamble(stream) ? kPreambleWords * kWordBytes : 0;
  if (at > stream.size()) {
    return {.end = WalkResult::End::kDamaged,
            .detail = "they end inside their preamble of " +
                      std::to_string(at) + " bytes"};
  }
  ShimRegisters shim(visit);
  WalkResult result;
  for (; at < stream.size(); ++result.operations) {
    const uint32_t opcode = Load<uint32_t>(stream, at) >> 24;
    const size_t length = WordsOf(opcode) * kWordBytes;
    if (length == 0 || !Holds(stream, at, length)) {
      result.end = length == 0 ? WalkResult::End::kUnknownOperation
                               : WalkResult::End::kDamaged;
      result.detail =
          "opcode " + std::to_string(opcode) + " at byte " + std::to_string(at);
      if (length != 0) {
        result.detail +=
            " runs past the end, at byte " + std::to_string(stream.size());
      }
      break;
    }
    Apply(stream, at, shim);
    at += length;
  }
  return result;
}

}  // namespace npud::formats
