// What stands in for a design's core programs. The project's own designs name
// a host function in their PDI, as the text "npusim GENERATION FUNCTION N".

#ifndef NPUD_TOOLS_NPUSIM_ARRAY_DESIGN_H_
#define NPUD_TOOLS_NPUSIM_ARRAY_DESIGN_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/base/generation.h"

namespace npud::sim {

enum class Function {
  kNone,
  kVectorAdd,
  kCopy,
  kMatmul,
  kAccumulator,
  kAdd,
  kSum,
  kHang,
  kOneShot,
};

struct Design {
  uint64_t digest = 0;
  Function function = Function::kNone;
  uint32_t parameter = 0;
  std::optional<Generation> generation;
};

Design ReadDesign(std::string_view pdi);

using Words = std::span<const uint32_t>;

// Whether the design's function takes inputs and gives an output of these
// lengths, in words.
bool Accepts(const Design& design, std::span<const uint64_t> inputs,
             uint64_t output);

// Computes `output`, which may be one of the inputs. `state` is what the array
// keeps between runs.
// REQUIRES: Accepts.
void Compute(const Design& design, std::span<const Words> inputs,
             std::span<uint32_t> output, std::vector<uint32_t>& state);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_ARRAY_DESIGN_H_
