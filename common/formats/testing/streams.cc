#include "common/formats/testing/streams.h"

#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"

namespace npud::formats {

std::string Binary(const Words& words) {
  std::string bytes;
  for (const uint32_t word : words) {
    bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
  }
  return bytes;
}

std::string HexText(std::string_view binary) {
  std::string text;
  for (uint32_t word = 0; binary.size() >= 4; binary.remove_prefix(4)) {
    std::memcpy(&word, binary.data(), 4);
    absl::StrAppendFormat(&text, "%08X\n", word);
  }
  return text;
}

std::string WithWord(std::string bytes, size_t offset, uint32_t value) {
  return bytes.replace(offset, 4, Binary({value}));
}

uint32_t DescriptorSpec::Register(uint32_t word) const {
  return (column << 25) + 0x1D000 + 0x20 * id + 4 * word;
}

Words DescriptorSpec::Encode() const {
  const Geometry& g = geometry;
  constexpr uint32_t kBurst = 2U << 30;
  constexpr uint32_t kValid = 1 << 25;
  return {
      g.length,
      static_cast<uint32_t>(address),
      static_cast<uint32_t>(address >> 32),
      g.wrap0 << 20 | (g.stride0 - 1),
      kBurst | g.wrap1 << 20 | (g.stride1 - 1),
      g.stride2 - 1,
      g.iteration << 26 | (g.iterations - 1) << 20 | (g.iteration_stride - 1),
      kValid | (next ? *next << 27 | 1 << 26 : 0),
  };
}

TransactionBuilder& TransactionBuilder::Operation(const Words& words) {
  ++operations_;
  body_ += Binary(words);
  return *this;
}

TransactionBuilder& TransactionBuilder::Write(uint32_t address,
                                              uint32_t value) {
  return Operation(spec_.compact ? Words{0, address, value}
                                 : Words{0, 0, address, 0, value, 24});
}

TransactionBuilder& TransactionBuilder::MaskWrite(uint32_t address,
                                                  uint32_t value,
                                                  uint32_t mask) {
  return Operation(spec_.compact ? Words{3, address, value, mask}
                                 : Words{3, 0, address, 0, value, mask, 28});
}

TransactionBuilder& TransactionBuilder::BlockWrite(uint32_t address,
                                                   const Words& data) {
  const auto bytes = static_cast<uint32_t>(4 * data.size());
  Operation(spec_.compact ? Words{1, address, 12 + bytes}
                          : Words{1, 0, address, 16 + bytes});
  body_ += Binary(data);
  return *this;
}

TransactionBuilder& TransactionBuilder::Describe(
    const DescriptorSpec& descriptor) {
  return BlockWrite(descriptor.Register(), descriptor.Encode());
}

TransactionBuilder& TransactionBuilder::Patch(const DescriptorSpec& descriptor,
                                              uint32_t buffer,
                                              uint64_t offset) {
  const uint32_t address = descriptor.Register(1);
  const auto low = static_cast<uint32_t>(offset);
  const auto high = static_cast<uint32_t>(offset >> 32);
  return Operation(spec_.compact ? Words{129, 24, address, buffer, low, high}
                                 : Words{129, 48, 0, 0, 0, 0, address, 0,
                                         buffer, 0, low, high});
}

TransactionBuilder& TransactionBuilder::Start(const DescriptorSpec& descriptor,
                                              Direction direction,
                                              uint32_t repeats,
                                              uint32_t channel) {
  const uint32_t queue = direction == Direction::kRead ? 0x1D214 : 0x1D204;
  return Write((descriptor.column << 25) + queue + 8 * channel,
               repeats << 16 | descriptor.id);
}

TransactionBuilder& TransactionBuilder::Transfer(uint32_t buffer,
                                                 Direction direction,
                                                 uint32_t bytes,
                                                 uint64_t offset) {
  const DescriptorSpec descriptor = {.geometry = {.length = bytes / 4}};
  return Describe(descriptor)
      .Patch(descriptor, buffer, offset)
      .Start(descriptor, direction);
}

std::string TransactionBuilder::Build() const {
  const uint32_t version = spec_.compact ? 0x0001 : 0x0100;
  return Binary({6 << 24 | spec_.device << 16 | version, 0x100U | spec_.columns,
                 operations_, static_cast<uint32_t>(16 + body_.size())}) +
         body_;
}

TransactionBuilder SampleTransaction(TransactionSpec spec) {
  return TransactionBuilder(spec)
      .Transfer(0, Direction::kRead, 64)
      .Transfer(2, Direction::kWrite, 128);
}

std::string SampleSequence(bool preamble) {
  Words start = {0x11, 0x01000405};
  start.resize(preamble ? 0x11 : 0);
  const DescriptorSpec in = {.geometry = {.length = 16}};
  const DescriptorSpec out = {.geometry = {.length = 16}, .address = 64};
  return Binary(start) + Binary({0x06000100, 0}) + Binary(in.Encode()) +
         Binary({0x02000000, 0x1D214, 0, 0x06000121, 0}) +
         Binary(out.Encode()) +
         Binary({0x02000000, 0x1D204, 0x80000001, 0x03000000, 0x00010100});
}

std::string SequenceOfEveryOperation() {
  const DescriptorSpec in = {.geometry = {.length = 16}};
  const DescriptorSpec out = {.geometry = {.length = 8}, .address = 32};
  std::string stream =
      Binary({0x0B000003}) + Binary(in.Encode()) +
      Binary({0x02000000, 0x1D214, 3, 0x01000004}) + Binary(in.Encode()) +
      Binary({0x02000000, 0x1D21C, 4}) +
      // Columns 1 to 3 write 32 bytes each, one after the other.
      Binary({0x06010321, 32}) + Binary(out.Encode()) +
      Binary({0x05010031, 0x1D204, 1});
  // These reach no shim. A wrong length would land on a word that is no opcode.
  for (const auto& [head, length] : {std::pair<uint32_t, size_t>{0, 1},
                                     {0x01000100, 9},
                                     {0x01000200, 7},
                                     {0x03000000, 2},
                                     {0x04000200, 8},
                                     {0x07000101, 11},
                                     {0x08000111, 4},
                                     {0x09000100, 9},
                                     {0x0A000000, 44},
                                     {0x0C000100, 9},
                                     {0x0D000200, 3},
                                     {0x0E000000, 2},
                                     {0x0F000000, 4},
                                     {0x10000000, 1},
                                     {0x11000101, 1}}) {
    stream += Binary({head}) + Binary(Words(length - 1, UINT32_MAX));
  }
  return stream;
}

}  // namespace npud::formats
