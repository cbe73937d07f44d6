#include "common/formats/instructions.h"

#include <utility>

#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/analyzer.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/bytes.h"
#include "common/formats/elf_file.h"
#include "common/formats/elf_programs.h"
#include "common/formats/file_kind.h"
#include "common/formats/hex_text.h"
#include "common/formats/message.h"

namespace npud::formats {
namespace {

absl::Status NotInstructions(std::string_view what, std::string_view fix) {
  return Refuse("the instruction file is ", what, "; ", fix);
}

absl::StatusOr<Instructions> ParseElf(std::string_view bytes) {
  NPUD_ASSIGN_OR_RETURN(const ElfFile file, ReadElf(bytes));
  if (file.configuration) {
    return NotInstructions("a full ELF",
                           "pass it as the design, with no instructions");
  }
  NPUD_ASSIGN_OR_RETURN(auto programs, AnalyzeElfPrograms(file));
  if (programs.empty()) return DamagedElf("it has no code in .ctrltext");
  Analysis analysis = std::move(programs.begin()->second);
  if (programs.size() > 1) {
    analysis.complete = analysis.certain = false;
    analysis.warnings.push_back(Cat("cannot tell which of the ELF's ",
                                    programs.size(), " streams runs"));
  }
  return Instructions{.form = InstructionForm::kElf,
                      .binary = std::string(bytes),
                      .analysis = std::move(analysis)};
}

absl::StatusOr<Instructions> ParseWords(std::string words,
                                        const InstructionOptions& options) {
  Instructions result;
  const FileKind kind = KindOf(words);
  if (kind == FileKind::kTransaction) {
    result.form = InstructionForm::kTransaction;
    result.analysis = AnalyzeTransaction(words);
  } else if (kind == FileKind::kLegacySequence || options.dpu_sequence) {
    result.form = kind == FileKind::kLegacySequence
                      ? InstructionForm::kLegacySequence
                      : InstructionForm::kDpuSequence;
    result.analysis = AnalyzeSequence(words);
  } else {
    return NotInstructions(
        DescribeKind(words),
        kind == FileKind::kDpuSequence
            ? "pass --dpu-sequence, or a client's option dpu_sequence"
            : "pass a transaction stream, a legacy sequence or an instruction "
              "ELF, or say that it is a bare DPU sequence (--dpu-sequence)");
  }
  if (words.size() % kWordBytes != 0) {
    NPUD_RETURN_IF_ERROR(result.analysis.damage);
    return Refuse(
        "the instructions are truncated: ", words.size(),
        " bytes are not whole 4-byte words; build or copy them again");
  }
  result.binary = std::move(words);
  return result;
}

absl::StatusOr<Instructions> ParseText(std::string_view text,
                                       const InstructionOptions& options) {
  NPUD_ASSIGN_OR_RETURN(HexWords words, DecodeHexText(text));
  if (words.binary.empty()) {
    return NotInstructions("text without a single word", "build it again");
  }
  absl::StatusOr<Instructions> result =
      ParseWords(std::move(words.binary), options);
  if (words.cut_short) {
    absl::Status cut = Refuse(
        "the instructions are truncated: the text ends inside a word; build "
        "or copy them again");
    if (!result.ok()) return cut;
    result->analysis.complete = false;
    result->analysis.damage = std::move(cut);
  }
  if (result.ok()) result->hex_text = true;
  return result;
}

}  // namespace

const char* InstructionFormName(InstructionForm form) {
  switch (form) {
    case InstructionForm::kTransaction:
      return "transaction";
    case InstructionForm::kLegacySequence:
      return "legacy_sequence";
    case InstructionForm::kDpuSequence:
      return "dpu_sequence";
    case InstructionForm::kElf:
      break;
  }
  return "instruction_elf";
}

absl::StatusOr<Instructions> ParseInstructions(
    std::string_view untrusted, const InstructionOptions& options) {
  if (untrusted.size() > kMaxInstructionBytes) {
    return Refuse("the instructions have ", untrusted.size(),
                  " bytes; the limit is ", FormatBytes(kMaxInstructionBytes));
  }
  switch (KindOf(untrusted)) {
    case FileKind::kNpuElf:
      return ParseElf(untrusted);
    case FileKind::kText:
      return ParseText(untrusted, options);
    case FileKind::kTransaction:
    case FileKind::kLegacySequence:
    case FileKind::kDpuSequence:
    case FileKind::kUnknown:
      return ParseWords(std::string(untrusted), options);
    case FileKind::kXclbin:
      return NotInstructions("an xclbin",
                             "if the two are swapped, pass the xclbin first "
                             "and the instructions second");
    case FileKind::kEmpty:
    case FileKind::kForeignElf:
    case FileKind::kPdi:
    case FileKind::kLfsPointer:
      break;
  }
  return NotInstructions(DescribeKind(untrusted),
                         "pass the instructions that were built with the "
                         "xclbin, such as insts.bin");
}

}  // namespace npud::formats
