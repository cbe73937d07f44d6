#include "tools/npusim/array/design.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "xxhash.h"

namespace npud::sim {
namespace {

constexpr std::pair<std::string_view, Function> kFunctions[] = {
    {"vector_add", Function::kVectorAdd},
    {"copy", Function::kCopy},
    {"matmul", Function::kMatmul},
    {"accumulator", Function::kAccumulator},
    {"add", Function::kAdd},
    {"sum", Function::kSum},
    {"hang", Function::kHang},
    {"one_shot", Function::kOneShot},
};

void Multiply(Words a, Words b, size_t order, std::span<uint32_t> output) {
  std::vector<uint32_t> product(output.size());
  for (size_t row = 0; row < order; ++row) {
    for (size_t k = 0; k < order; ++k) {
      for (size_t column = 0; column < order; ++column) {
        product[row * order + column] +=
            a[row * order + k] * b[k * order + column];
      }
    }
  }
  std::ranges::copy(product, output.begin());
}

}  // namespace

Design ReadDesign(std::string_view pdi) {
  Design design{.digest = XXH3_64bits(pdi.data(), pdi.size())};
  std::string_view text = pdi.substr(0, 64);
  const auto next_word = [&text] {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
  };
  if (next_word() != "npusim") return design;
  design.generation =
      next_word() == "npu1" ? Generation::kNpu1 : Generation::kNpu2;
  const std::string_view name = next_word();
  std::from_chars(text.data(), text.data() + text.size(), design.parameter);
  for (const auto& [known, function] : kFunctions) {
    if (known == name) design.function = function;
  }
  return design;
}

bool Accepts(const Design& design, std::span<const uint64_t> inputs,
             uint64_t output) {
  if (inputs.empty() ||
      std::ranges::count(inputs, output) != std::ssize(inputs)) {
    return false;
  }
  switch (design.function) {
    case Function::kNone:
      return false;
    case Function::kSum:
      return true;
    case Function::kVectorAdd:
      return inputs.size() == 2;
    case Function::kMatmul:
      return inputs.size() == 2 &&
             output == uint64_t{design.parameter} * design.parameter;
    default:
      return inputs.size() == 1;
  }
}

void Compute(const Design& design, std::span<const Words> inputs,
             std::span<uint32_t> output, std::vector<uint32_t>& state) {
  const Words a = inputs.front();
  const Words b = inputs.back();
  const auto each = [&](auto value) {
    for (size_t i = 0; i < output.size(); ++i) output[i] = value(i);
  };
  switch (design.function) {
    case Function::kVectorAdd:
      return each([&](size_t i) {
        return std::bit_cast<uint32_t>(std::bit_cast<float>(a[i]) +
                                       std::bit_cast<float>(b[i]));
      });
    case Function::kMatmul:
      return Multiply(a, b, design.parameter, output);
    case Function::kAccumulator:
      state.resize(std::max(state.size(), output.size()));
      return each([&](size_t i) { return state[i] += a[i]; });
    case Function::kAdd:
      return each([&, n = design.parameter](size_t i) { return a[i] + n; });
    case Function::kSum:
      return each([&](size_t i) {
        uint32_t sum = 0;
        for (const Words input : inputs) sum += input[i];
        return sum;
      });
    default:
      std::memmove(output.data(), a.data(), output.size_bytes());
  }
}

}  // namespace npud::sim
