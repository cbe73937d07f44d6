// Hex text, instruction ELFs, and the analysis of every kind of stream.

#include <optional>

#include "common/formats/instructions.h"
#include "common/formats/testing/containers.h"
#include "tests/formats/job_promises.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::formats {
namespace {

// Returns the form, unless `bytes` is refused.
std::optional<InstructionForm> Check(std::string_view bytes,
                                     const InstructionOptions& options) {
  static const Design* const design =
      new Design(ParseDesign(XclbinBuilder().Build()).value());
  const absl::StatusOr<Instructions> parsed = ParseInstructions(bytes, options);
  if (!parsed.ok()) {
    RequireClearRefusal(parsed.status());
    return std::nullopt;
  }
  Require(!parsed->binary.empty(), "there is something to run");
  Require(
      parsed->form == InstructionForm::kElf || parsed->binary.size() % 4 == 0,
      "a stream is whole words");
  Require(parsed->hex_text || parsed->binary == bytes, "binary stays as it is");
  RequireExactPreflight(*design, design->kernels[0], &*parsed);
  return parsed->form;
}

}  // namespace
}  // namespace npud::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const auto strict = npud::formats::Check(input, {});
  const auto lenient = npud::formats::Check(input, {.dpu_sequence = true});
  npud::Require(!strict || strict == lenient,
                "the option changes no accepted input");
  return 0;
}
