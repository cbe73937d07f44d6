// Writes instruction streams for tests. It shares no code with the parsers.

#ifndef NPUD_COMMON_FORMATS_TESTING_STREAMS_H_
#define NPUD_COMMON_FORMATS_TESTING_STREAMS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/formats/shim_dma.h"

namespace npud::formats {

using Words = std::vector<uint32_t>;

std::string Binary(const Words& words);

// One word a line, as mlir-aie writes it.
std::string HexText(std::string_view binary);

// `bytes` with the word at `offset` replaced.
std::string WithWord(std::string bytes, size_t offset, uint32_t value);

struct DescriptorSpec {
  uint32_t column = 0;
  uint32_t id = 0;
  Geometry geometry;
  uint64_t address = 0;
  std::optional<uint32_t> next;

  uint32_t Register(uint32_t word = 0) const;
  Words Encode() const;
};

struct TransactionSpec {
  uint8_t device = 4;
  uint8_t columns = 1;
  bool compact = false;  // Version 1.0.
};

class TransactionBuilder {
 public:
  explicit TransactionBuilder(TransactionSpec spec = {}) : spec_(spec) {}

  TransactionBuilder& Operation(const Words& words);
  TransactionBuilder& Write(uint32_t address, uint32_t value);
  TransactionBuilder& MaskWrite(uint32_t address, uint32_t value,
                                uint32_t mask);
  TransactionBuilder& BlockWrite(uint32_t address, const Words& data);
  TransactionBuilder& Describe(const DescriptorSpec& descriptor);
  TransactionBuilder& Patch(const DescriptorSpec& descriptor, uint32_t buffer,
                            uint64_t offset = 0);
  TransactionBuilder& Start(const DescriptorSpec& descriptor,
                            Direction direction, uint32_t repeats = 0,
                            uint32_t channel = 0);
  // Describes, patches and starts a contiguous transfer.
  TransactionBuilder& Transfer(uint32_t buffer, Direction direction,
                               uint32_t bytes, uint64_t offset = 0);

  std::string Build() const;

 private:
  TransactionSpec spec_;
  uint32_t operations_ = 0;
  std::string body_;
};

// Reads 64 bytes of buffer 0 and writes 128 of buffer 2. The two descriptors
// begin at kSampleDescriptors.
TransactionBuilder SampleTransaction(TransactionSpec spec = {});
inline constexpr uint32_t kSampleDescriptors[] = {32, 152};

// The same transfers as a DPU sequence, bare or with the legacy preamble.
std::string SampleSequence(bool preamble);

// The same transfers again, in a bare sequence that has every known opcode.
std::string SequenceOfEveryOperation();

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_TESTING_STREAMS_H_
