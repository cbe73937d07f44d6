// The transaction stream: a 16-byte header, then operations whose first byte is
// the opcode.

#include <string>

#include "common/formats/bytes.h"
#include "common/formats/shim_dma.h"
#include "common/formats/shim_registers.h"

namespace npud::formats {
namespace {

constexpr size_t kHeaderBytes = 16;

enum Opcode : uint8_t {
  kWrite = 0,
  kBlockWrite = 1,
  kMaskWrite = 3,
  kMaskPoll = 4,
  kNoOp = 5,
  kPreempt = 6,
  kBusyMaskPoll = 7,
  kLoadPdi = 8,
  kLoadProgramMemory = 9,
  kCreateScratchpad = 10,
  kUpdateStateTable = 11,
  kUpdateRegister = 12,
  kUpdateScratchpad = 13,
  kWaitForToken = 128,  // From here on, each states its length at byte 4.
  kPatch = 129,
  kReadRegisters = 130,
  kRecordTimer = 131,
  kMergeSync = 132,
};

struct Shape {
  uint32_t least_bytes = 0;  // 0 for an unknown operation.
  uint32_t length_at = 0;    // 0 if `least_bytes` is the length.
};

// Version 1.0 is `compact`: 32-bit addresses and fewer length fields.
Shape ShapeOf(uint8_t opcode, bool compact) {
  switch (opcode) {
    case kWrite:
      return compact ? Shape{12} : Shape{24, 20};
    case kBlockWrite:
      return compact ? Shape{12, 8} : Shape{16, 12};
    case kMaskWrite:
    case kMaskPoll:
    case kBusyMaskPoll:
      return compact ? Shape{16} : Shape{28, 24};
    case kNoOp:
    case kPreempt:
    case kUpdateScratchpad:
      return {4};
    case kLoadProgramMemory:
    case kUpdateStateTable:
      return {8};
    case kUpdateRegister:
      return {12};
    case kLoadPdi:
    case kCreateScratchpad:
      return {16};
    default:
      return opcode >= kWaitForToken ? Shape{8, 4} : Shape{};
  }
}

// A patch has one of two layouts, which its length tells apart.
void ApplyPatch(std::string_view op, ShimRegisters& shim, WalkResult& result) {
  bool bound = false;
  if (op.size() >= 48) {
    bound = shim.Patch(Load<uint32_t>(op, 24), Load<uint64_t>(op, 32),
                       Load<uint64_t>(op, 40));
  } else if (op.size() == 24) {
    bound = shim.Patch(Load<uint32_t>(op, 8), Load<uint8_t>(op, 12),
                       Load<uint64_t>(op, 16));
  }
  if (!bound) result.patches_elsewhere = true;
}

// What an update adds to its register.
uint64_t Delta(std::string_view op, std::string_view scratchpad) {
  enum Function : uint8_t { kTimes, kPlus };
  const uint64_t value =
      Load<uint32_t>(scratchpad, size_t{kWordBytes} * Load<uint8_t>(op, 1));
  const uint64_t operand = Load<uint32_t>(op, 4);
  const uint8_t function = Load<uint8_t>(op, 2);
  return function == kTimes  ? value * operand
         : function == kPlus ? value + operand
                             : value - operand;
}

void Apply(std::string_view op, size_t position, bool compact,
           std::string_view scratchpad, ShimRegisters& shim,
           WalkResult& result) {
  const uint8_t opcode = Load<uint8_t>(op, 0);
  const uint32_t address = Load<uint32_t>(op, compact ? 4 : 8);
  const size_t value_at = compact ? 8 : 16;
  switch (opcode) {
    case kWrite:
      shim.Write(address, Load<uint32_t>(op, value_at), position + value_at);
      break;
    case kMaskWrite:
      shim.Write(address, Load<uint32_t>(op, value_at), position + value_at,
                 Load<uint32_t>(op, value_at + kWordBytes));
      break;
    case kBlockWrite: {
      const size_t data_at = ShapeOf(opcode, compact).least_bytes;
      for (size_t at = data_at; at < op.size(); at += kWordBytes) {
        shim.Write(address + (at - data_at), Load<uint32_t>(op, at),
                   position + at);
      }
      break;
    }
    case kPatch:
      ApplyPatch(op, shim, result);
      break;
    case kLoadPdi:
      result.loads_pdi = true;
      break;
    case kUpdateRegister: {
      const uint32_t target = Load<uint32_t>(op, 8);
      result.updates_registers |= Bits(target, 20, 5) == 0;
      shim.Add(target, Delta(op, scratchpad));
      break;
    }
    default:
      if (opcode > kMergeSync && !result.skipped_opcode) {
        result.skipped_opcode = opcode;
      }
  }
}

WalkResult Damaged(WalkResult result, std::string detail) {
  result.end = WalkResult::End::kDamaged;
  result.detail = std::move(detail);
  return result;
}

}  // namespace

std::optional<TransactionHeader> ReadTransactionHeader(
    std::string_view stream) {
  const TransactionHeader header = {
      .major = Load<uint8_t>(stream, 0),
      .minor = Load<uint8_t>(stream, 1),
      .device = Load<uint8_t>(stream, 2),
      .columns = Load<uint8_t>(stream, 4),
      .operations = Load<uint32_t>(stream, 8),
      .bytes = Load<uint32_t>(stream, 12),
  };
  const uint8_t rows = Load<uint8_t>(stream, 3);
  if (header.major + header.minor != 1 || header.device == 0 || rows == 0) {
    return std::nullopt;
  }
  return header;
}

bool IsTransaction(std::string_view stream) {
  constexpr size_t kRowsAt = 3;
  constexpr uint8_t kLeastRows = 3;
  const auto header = ReadTransactionHeader(stream);
  return header && Load<uint8_t>(stream, kRowsAt) >= kLeastRows &&
         (header->columns > 0 || stream.size() == kWordBytes);
}

WalkResult WalkTransaction(std::string_view stream,
                           const TransferVisitor& visit) {
  return WalkWithScratchpad(
      stream, [](uint64_t, uint32_t) { return std::string_view(); }, visit);
}

WalkResult WalkWithScratchpad(std::string_view stream,
                              const ScratchpadReader& read,
                              const TransferVisitor& visit) {
  using std::to_string;
  const std::optional<TransactionHeader> header = ReadTransactionHeader(stream);
  if (!header || stream.size() < kHeaderBytes || header->bytes < kHeaderBytes) {
    return Damaged({}, "there is no whole transaction header");
  }
  stream = stream.substr(0, header->bytes);
  const bool compact = header->major == 1;

  WalkResult result;
  ShimRegisters shim(visit, result.address_words);
  std::string_view scratchpad;
  size_t at = kHeaderBytes;
  for (; result.operations < header->operations; ++result.operations) {
    if (at == stream.size()) {
      return Damaged(result, "they end after " + to_string(result.operations) +
                                 " of their " + to_string(header->operations) +
                                 " operations");
    }
    const uint8_t opcode = Load<uint8_t>(stream, at);
    const auto where = [&] {
      return "opcode " + to_string(opcode) + " at byte " + to_string(at);
    };
    const Shape shape = ShapeOf(opcode, compact);
    if (shape.least_bytes == 0) {
      result.end = WalkResult::End::kUnknownOperation;
      result.detail = where();
      return result;
    }
    const uint32_t length = shape.length_at == 0
                                ? shape.least_bytes
                                : Load<uint32_t>(stream, at + shape.length_at);
    if (!Holds(stream, at, shape.least_bytes) || !Holds(stream, at, length)) {
      return Damaged(result, where() + " runs past the end, at byte " +
                                 to_string(stream.size()));
    }
    if (length < shape.least_bytes || length % kWordBytes != 0) {
      return Damaged(
          result, where() + " has the impossible length " + to_string(length));
    }
    if (opcode == kCreateScratchpad) {
      result.reads_scratchpad = true;
      result.address_words.push_back(at + 8);
      scratchpad =
          read(Load<uint64_t>(stream, at + 8), Load<uint32_t>(stream, at + 4));
    }
    Apply(stream.substr(at, length), at, compact, scratchpad, shim, result);
    at += length;
  }
  if (at != header->bytes) {
    return Damaged(result, "their " + to_string(header->operations) +
                               " operations end at byte " + to_string(at) +
                               " of " + to_string(header->bytes));
  }
  return result;
}

}  // namespace npud::formats
