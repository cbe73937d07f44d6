#include "common/formats/preflight.h"

#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/elf_programs.h"
#include "common/formats/message.h"

namespace npud::formats {
namespace {

std::string NameBuffer(const Kernel& kernel, uint32_t buffer) {
  const Argument* argument = kernel.FindBuffer(buffer);
  if (argument == nullptr) return Cat("buffer ", buffer);
  return Cat("buffer ", buffer, " (", Quoted(argument->name), ")");
}

const char* Verb(Access access) {
  if (access == Access::kReadWrite) return "read and write";
  return AccessName(access);
}

// An instruction ELF names arguments, and its analysis takes argument 3 for
// buffer 0.
bool NumbersBuffersAlike(const Kernel& kernel,
                         const Instructions* instructions) {
  if (instructions == nullptr || instructions->form != InstructionForm::kElf) {
    return true;
  }
  const Argument* first = kernel.FindBuffer(0);
  return first == nullptr || first->index == kFirstBufferArgument;
}

// A bare sequence calls its control packets buffer 5. The kernels that take
// their buffers before their instructions have those as buffer 4.
bool NamesOverlayPackets(const Kernel& kernel,
                         const Instructions* instructions) {
  constexpr uint32_t kPackets = 5;
  return instructions != nullptr && !kernel.analysis &&
         instructions->form == InstructionForm::kDpuSequence &&
         kernel.buffer_count == kPackets &&
         kernel.FindBuffer(0)->index <
             kernel.Find(Role::kInstructions)->index &&
         instructions->analysis.Find(kPackets) != nullptr;
}

absl::Status NoBank(const Kernel& kernel, const Argument& argument) {
  const bool buffer = argument.role == Role::kBuffer;
  return Refuse(
      "the xclbin gives ",
      buffer ? NameBuffer(kernel, argument.buffer) : "the instructions",
      " of kernel ", Quoted(kernel.name),
      " no memory bank, so XRT cannot bind that argument; ",
      buffer ? "run a job that does not use it" : "pass an instruction ELF",
      ", or build the xclbin with the argument connected");
}

// The uses that are sure enough to refuse a job over.
std::span<const BufferUse> CertainUses(const Kernel& kernel,
                                       const Instructions* instructions) {
  const Analysis* analysis = AnalysisOf(kernel, instructions);
  if (analysis == nullptr || !analysis->certain ||
      !NumbersBuffersAlike(kernel, instructions)) {
    return {};
  }
  const std::span<const BufferUse> uses = analysis->buffers;
  return uses.first(uses.size() -
                    (NamesOverlayPackets(kernel, instructions) ? 1 : 0));
}

absl::Status CheckStream(const Target& target, const Kernel& kernel,
                         const Instructions* instructions) {
  const Analysis* analysis = AnalysisOf(kernel, instructions);
  if (analysis == nullptr) return absl::OkStatus();
  NPUD_RETURN_IF_ERROR(analysis->damage);
  if (analysis->generation && analysis->generation != target.generation) {
    const char* device = GenerationName(target.generation);
    return Refuse("the instructions were built for ",
                  GenerationName(*analysis->generation), ", but the device is ",
                  device, "; build the design for ", device,
                  ", or turn preflight off (--no-preflight) if they are known "
                  "to run there");
  }
  const std::span<const BufferUse> uses = CertainUses(kernel, instructions);
  if (!uses.empty() && uses.back().index >= kernel.buffer_count) {
    return Refuse("the instructions use buffer ", uses.back().index,
                  ", but kernel ", Quoted(kernel.name), " declares ",
                  Counted(kernel.buffer_count, "buffer"),
                  ", counted from 0; pass the instructions that were built "
                  "with this design");
  }
  for (const BufferUse& use : uses) {
    const Argument& argument = *kernel.FindBuffer(use.index);
    if (argument.lacks_bank) return NoBank(kernel, argument);
    if (use.shift_fault == ShiftFault::kMissing) {
      return Refuse(DescribeShiftFault(use));
    }
  }
  return CheckBanks(kernel, instructions, {});
}

// Signs that the parts do not belong together, none of which is proof.
std::vector<std::string> Doubts(const Target& target, const Design& design,
                                const Kernel& kernel,
                                const Instructions* instructions) {
  std::vector<std::string> doubts;
  if (design.likely_generation &&
      design.likely_generation != target.generation) {
    doubts.push_back(Cat("the design looks built for ",
                         GenerationName(*design.likely_generation),
                         ", but the device is ",
                         GenerationName(target.generation)));
  }
  if (design.form == DesignForm::kFullElf &&
      target.generation == Generation::kNpu1) {
    doubts.emplace_back(
        "a full ELF needs firmware features that npu1 is not known to have");
  }
  if (instructions == nullptr) return doubts;

  if (NamesOverlayPackets(kernel, instructions)) {
    doubts.emplace_back(
        "cannot check all buffers: the sequence sends control packets");
  }
  const std::optional<uint32_t> columns = instructions->analysis.columns;
  if (columns && columns != design.columns) {
    doubts.push_back(Cat("the instructions were built for ",
                         Counted(*columns, "column"), " and the design for ",
                         design.columns, "; check that they belong together"));
  }
  const bool transaction = instructions->form == InstructionForm::kElf ||
                           instructions->form == InstructionForm::kTransaction;
  if ((transaction && kernel.Find(Role::kOpcode) == nullptr) ||
      !NumbersBuffersAlike(kernel, instructions)) {
    doubts.push_back(Cat(
        "kernel ", Quoted(kernel.name),
        " has the signature of an older toolchain than the instructions' own; "
        "check that they belong together"));
  }
  return doubts;
}

}  // namespace

absl::StatusOr<const Kernel*> SelectKernelFor(
    const Design& design, std::string_view name,
    const Instructions* instructions) {
  const auto suits = [&](const Kernel& kernel) {
    return name.empty() && kernel.is_npu && kernel.defect.ok() &&
           NumbersBuffersAlike(kernel, instructions);
  };
  absl::StatusOr<const Kernel*> first = SelectKernel(design, name);
  const auto found = std::ranges::find_if(design.kernels, suits);
  return first.ok() && found != design.kernels.end() ? &*found : first;
}

const Analysis* AnalysisOf(const Kernel& kernel,
                           const Instructions* instructions) {
  if (kernel.analysis) return &*kernel.analysis;
  return instructions == nullptr ? nullptr : &instructions->analysis;
}

absl::Status CheckWidth(const Target& target, const Design& design) {
  if (design.columns <= target.columns) return absl::OkStatus();
  const char* device = GenerationName(target.generation);
  const bool other_generation =
      design.likely_generation && design.likely_generation != target.generation;
  return Refuse(
      "the design is ", design.columns, " columns wide",
      other_generation ? Cat(" and looks built for ",
                             GenerationName(*design.likely_generation))
                       : "",
      ", but this ", device, " device has ", target.columns, "; build it for ",
      device, " with at most ", Counted(target.columns, "column"));
}

absl::Status CheckPairing(const Design& design,
                          const Instructions* instructions) {
  if (design.form == DesignForm::kFullElf && instructions != nullptr) {
    return Refuse(
        "the design is a full ELF, which carries its own instructions; pass "
        "no others");
  }
  return absl::OkStatus();
}

absl::Status CheckBufferCount(const Kernel& kernel, size_t count) {
  if (count <= kernel.buffer_count) return absl::OkStatus();
  return Refuse(
      "buffer ", count - 1, " was passed, but kernel ", Quoted(kernel.name),
      " declares ", Counted(kernel.buffer_count, "buffer"),
      ", counted from 0; pass fewer, or build the design with ", count);
}

absl::Status CheckBanks(const Kernel& kernel, const Instructions* instructions,
                        BufferSizes sizes) {
  for (const Argument& argument : kernel.arguments) {
    if (!argument.lacks_bank) continue;
    const bool bound =
        argument.role == Role::kBuffer
            ? argument.buffer < sizes.size() && sizes[argument.buffer]
            : instructions != nullptr &&
                  instructions->form != InstructionForm::kElf;
    if (bound) return NoBank(kernel, argument);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> PreflightLoad(
    const Target& target, const Design& design, const Kernel& kernel,
    const Instructions* instructions) {
  NPUD_RETURN_IF_ERROR(CheckPairing(design, instructions));
  // The generation comes before the width, which is often only its symptom.
  NPUD_RETURN_IF_ERROR(CheckStream(target, kernel, instructions));
  NPUD_RETURN_IF_ERROR(CheckWidth(target, design));
  std::vector<std::string> warnings =
      Doubts(target, design, kernel, instructions);
  if (const Analysis* analysis = AnalysisOf(kernel, instructions)) {
    warnings.insert(warnings.end(), analysis->warnings.begin(),
                    analysis->warnings.end());
  }
  return warnings;
}

absl::Status PreflightRun(const Kernel& kernel,
                          const Instructions* instructions, BufferSizes sizes) {
  NPUD_RETURN_IF_ERROR(CheckBufferCount(kernel, sizes.size()));
  NPUD_RETURN_IF_ERROR(CheckBanks(kernel, instructions, sizes));
  if (AnalysisOf(kernel, instructions) == nullptr) {
    return Refuse("kernel ", Quoted(kernel.name),
                  " has no instructions; pass those that were built with the "
                  "xclbin, such as insts.bin");
  }
  for (const BufferUse& use : CertainUses(kernel, instructions)) {
    const bool given = use.index < sizes.size() && sizes[use.index];
    if (use.shift_fault == ShiftFault::kDoubled &&
        (!given || *sizes[use.index] < use.bytes)) {
      return Refuse(NameBuffer(kernel, use.index), " would need ", use.bytes,
                    " bytes: ", DescribeShiftFault(use));
    }
    if (!given) {
      return Refuse(
          NameBuffer(kernel, use.index), " is missing, but the instructions ",
          Verb(use.access), " it; pass a buffer",
          use.bytes > 0 ? Cat(" of at least ", use.bytes, " bytes") : "");
    }
    if (*sizes[use.index] < use.bytes) {
      return Refuse(NameBuffer(kernel, use.index), " is too small: it has ",
                    Counted(*sizes[use.index], "byte"),
                    ", but the instructions ", Verb(use.access), " up to byte ",
                    use.bytes, "; pass a buffer of at least ", use.bytes,
                    " bytes");
    }
  }
  return absl::OkStatus();
}

}  // namespace npud::formats
