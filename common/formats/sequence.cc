// The DPU sequence, which came before transactions. An operation's first word
// is opcode << 24 | column << 16 | row << 8 | extra.

#include <algorithm>
#include <array>
#include <string>

#include "common/formats/bytes.h"
#include "common/formats/shim_dma.h"
#include "common/formats/shim_registers.h"

namespace npud::formats {
namespace {

constexpr uint32_t kPreambleWords = 0x11;
constexpr uint32_t kPreambleMark = 0x01000405;

// No NPU has more, so this bounds the work of one operation.
constexpr uint32_t kMostColumns = 8;

// Those that can reach a shim. The rest wait, read or set up other tiles.
enum Opcode : uint8_t {
  kDescribeAnyTile = 1,
  kWrite = 2,
  kWriteTiles = 5,
  kDescribeShims = 6,
  kWriteTilesUnequally = 8,
  kDescribeShim = 11,
  kWriteParameter = 13,
};

// The length in words of the operation that `head` begins; 0 if it is unknown.
size_t WordsOf(uint32_t head) {
  constexpr std::array<uint8_t, 18> kWords = {1, 9,  3, 2, 8, 3, 10, 11, 4,
                                              9, 44, 9, 9, 3, 2, 4,  1,  1};
  constexpr uint32_t kFirstCoreRow = 2;
  const uint32_t opcode = head >> 24;
  // A core's descriptor is two words shorter than the others.
  if (opcode == kDescribeAnyTile && Bits(head, 8, 8) >= kFirstCoreRow) return 7;
  return opcode < kWords.size() ? kWords[opcode] : 0;
}

// One operation, of which the stream holds all.
class Operation {
 public:
  Operation(std::string_view stream, size_t at, ShimRegisters& shim)
      : stream_(stream), at_(at), head_(Word(0)), shim_(shim) {}

  void Apply(WalkResult& result) {
    const uint32_t row = Bits(head_, 8, 8);
    const bool in_shim = row == 0;
    switch (head_ >> 24) {
      case kWrite:
        if (in_shim) Write(1);
        break;
      case kWriteTiles:
        if (in_shim && Bits(head_, 0, 4) > 0) Write(Bits(head_, 4, 4));
        break;
      case kDescribeAnyTile:
      case kDescribeShim:
        if (in_shim) Describe(/*first_word=*/1, /*columns=*/1, /*step=*/0);
        break;
      case kDescribeShims:  // It counts its columns where others have the row.
        Describe(/*first_word=*/2, /*columns=*/row, /*step=*/Word(1));
        break;
      case kWriteParameter:
        result.updates_registers |= in_shim;
        break;
      case kWriteTilesUnequally:  // No source says which word has the register.
        if (in_shim) result.skipped_opcode = kWriteTilesUnequally;
        break;
      default:
        break;
    }
  }

 private:
  size_t Position(uint32_t word) const {
    return at_ + size_t{word} * kWordBytes;
  }
  uint32_t Word(uint32_t word) const {
    return Load<uint32_t>(stream_, Position(word));
  }
  uint32_t FirstColumn() const { return Bits(head_, 16, 8); }
  uint32_t EndColumn(uint32_t columns) const {
    return std::min(FirstColumn() + std::min(columns, kMostColumns),
                    ShimRegisters::kColumns);
  }

  void Write(uint32_t columns) {
    for (uint32_t c = FirstColumn(); c < EndColumn(columns); ++c) {
      shim_.Write(ShimRegisters::Address(c, 0, Bits(Word(1), 0, 20)), Word(2),
                  Position(2));
    }
  }

  // The descriptor's address is an offset into the buffer that the head names,
  // and grows by `step` bytes with each column.
  void Describe(uint32_t first_word, uint32_t columns, uint32_t step) {
    uint64_t offset = uint64_t{Bits(Word(first_word + 2), 0, 16)} << 32 |
                      Word(first_word + 1);
    for (uint32_t c = FirstColumn(); c < EndColumn(columns); ++c) {
      const uint32_t address =
          ShimRegisters::DescriptorAddress(c, Bits(head_, 0, 4));
      for (uint32_t i = 0; i < ShimRegisters::kDescriptorWords; ++i) {
        shim_.Write(address + i * kWordBytes, Word(first_word + i),
                    Position(first_word + i));
      }
      shim_.Patch(address + kWordBytes, Bits(head_, 4, 4), offset);
      offset += step;
    }
  }

  std::string_view stream_;
  size_t at_;
  uint32_t head_;
  ShimRegisters& shim_;
};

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
  WalkResult result;
  ShimRegisters shim(visit, result.address_words);
  for (; at < stream.size(); ++result.operations) {
    const auto head = Load<uint32_t>(stream, at);
    const uint32_t opcode = head >> 24;
    const size_t length = WordsOf(head) * kWordBytes;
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
    Operation(stream, at, shim).Apply(result);
    at += length;
  }
  return result;
}

}  // namespace npud::formats
