// Sums up a stream's transfers, buffer by buffer, in time linear in the stream.

#ifndef NPUD_COMMON_FORMATS_ANALYZER_H_
#define NPUD_COMMON_FORMATS_ANALYZER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "common/formats/analysis.h"

namespace npud::formats {

// What an ELF adds to its stream. XRT binds buffers by its relocations, so they
// overrule the stream's own patches.
struct ElfBindings {
  struct Relocation {
    std::optional<uint64_t> buffer;  // Empty for memory that XRT supplies.
    uint64_t offset = 0;
  };
  // By the position in the stream of the address word that each one sets.
  std::map<size_t, Relocation> relocations;
  bool has_control_packets = false;
  uint32_t scratchpad_bytes = 0;
};

// `stream` may hold anything; what is no whole transaction counts as damage.
// `elf` is null for a raw stream.
Analysis AnalyzeTransaction(std::string_view stream,
                            const ElfBindings* elf = nullptr);

// For a legacy or bare DPU sequence.
Analysis AnalyzeSequence(std::string_view stream);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_ANALYZER_H_
