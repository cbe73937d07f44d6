// Hex text, instruction ELFs, and the analysis of every kind of stream.

#include "common/formats/instructions.h"
#include "common/formats/testing/containers.h"
#include "tests/formats/fuzz_target.h"
#include "tests/formats/job_promises.h"

namespace npud::formats {
namespace {

void Check(std::string_view bytes, const InstructionOptions& options) {
  static const Design* const design =
      new Design(ParseDesign(XclbinBuilder().Build()).value());
  const absl::StatusOr<Instructions> parsed = ParseInstructions(bytes, options);
  if (!parsed.ok()) {
    RequireClearRefusal(parsed.status());
    return;
  }
  Require(!parsed->binary.empty(), "there is something to run");
  Require(
      parsed->form == InstructionForm::kElf || parsed->binary.size() % 4 == 0,
      "a stream is whole words");
  Require(parsed->hex_text || parsed->binary == bytes, "binary stays as it is");
  RequireExactPreflight(*design, design->kernels[0], &*parsed);
}

}  // namespace
}  // namespace npud::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const bool dpu_sequence : {false, true}) {
    npud::formats::Check({reinterpret_cast<const char*>(data), size},
                         {.dpu_sequence = dpu_sequence});
  }
  return 0;
}
