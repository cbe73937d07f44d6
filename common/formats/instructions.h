// The instructions that go with an xclbin, in any of the forms that toolchains
// write.

#ifndef NPUD_COMMON_FORMATS_INSTRUCTIONS_H_
#define NPUD_COMMON_FORMATS_INSTRUCTIONS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/formats/analysis.h"

namespace npud::formats {

enum class InstructionForm {
  kTransaction,
  kLegacySequence,
  kDpuSequence,  // Bare: it has no header to know it by.
  kElf,          // Goes to xrt::elf; all others go into a cacheable xrt::bo.
};

// "transaction", "legacy_sequence", "dpu_sequence" or "instruction_elf".
const char* InstructionFormName(InstructionForm form);

struct InstructionOptions {
  // Takes words of no known form as a DPU sequence instead of refusing them.
  // It changes nothing for input that is accepted without it.
  bool dpu_sequence = false;
};

struct Instructions {
  InstructionForm form = InstructionForm::kTransaction;
  bool hex_text = false;
  // What XRT gets: the decoded words, or the whole ELF. Never empty.
  std::string binary;
  Analysis analysis;  // Has the generation and the columns too.
};

// Tells the form by content, in time linear in `untrusted`. Refuses, with
// InvalidArgument, only what could not be handed to XRT at all. A damaged
// stream is returned with `analysis.damage` set, for preflight to refuse.
// Thread-safe.
absl::StatusOr<Instructions> ParseInstructions(
    std::string_view untrusted, const InstructionOptions& options = {});

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_INSTRUCTIONS_H_
