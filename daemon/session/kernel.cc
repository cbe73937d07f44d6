#include "daemon/session/kernel.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

bool IsHash(const std::string& text) {
  return text.size() == 64 &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

v1::Access ToProto(formats::Access access) {
  if (access == formats::Access::kRead) return v1::ACCESS_READ;
  return access == formats::Access::kWrite ? v1::ACCESS_WRITE
                                           : v1::ACCESS_READ_WRITE;
}

}  // namespace

std::vector<std::string> KernelLoader::Missing(const v1::KernelSpec& spec) {
  std::vector<std::string> missing;
  const auto look_for = [&](ArtifactRole role, const v1::Artifact& artifact) {
    if (absl::IsNotFound(Resolve(role, artifact).status())) {
      missing.push_back(artifact.sha256());
    }
  };
  look_for(ArtifactRole::kDesign, spec.design());
  look_for(ArtifactRole::kInstructions, spec.instructions());
  return missing;
}

absl::StatusOr<Kernel> KernelLoader::Load(const v1::KernelSpec& spec,
                                          bool preflight) {
  if (!v1::CountUnit_IsValid(spec.count_unit())) {
    return absl::UnimplementedError(absl::StrCat(
        "count unit ", spec.count_unit(), " is unknown; use words or bytes"));
  }
  Kernel kernel = {.raw_instructions = spec.raw_instructions(),
                   .preflight = !spec.skip_preflight()};
  NPUD_ASSIGN_OR_RETURN(kernel.design,
                        Resolve(ArtifactRole::kDesign, spec.design()));
  if (spec.has_instructions()) {
    NPUD_ASSIGN_OR_RETURN(
        kernel.instructions,
        Resolve(ArtifactRole::kInstructions, spec.instructions()));
  }
  NPUD_ASSIGN_OR_RETURN(
      kernel.signature,
      formats::SelectKernelFor(*kernel.design->design, spec.name(),
                               InstructionsOf(kernel)));
  if (spec.has_opcode()) kernel.opcode = spec.opcode();
  if (spec.count_unit() != v1::COUNT_UNIT_DEFAULT) {
    kernel.count_unit = spec.count_unit() == v1::COUNT_UNIT_WORDS
                            ? formats::CountUnit::kWords
                            : formats::CountUnit::kBytes;
  }
  NPUD_RETURN_IF_ERROR(Check(kernel, preflight));
  return kernel;
}

absl::StatusOr<Kernel> KernelLoader::WithInstructions(
    Kernel kernel, const v1::Artifact& instructions, bool preflight) {
  NPUD_ASSIGN_OR_RETURN(kernel.instructions,
                        Resolve(ArtifactRole::kInstructions, instructions));
  NPUD_RETURN_IF_ERROR(Check(kernel, preflight));
  return kernel;
}

Uploads::Result KernelLoader::Resolve(ArtifactRole role,
                                      const v1::Artifact& untrusted) {
  const char* name = role == ArtifactRole::kDesign ? "design" : "instructions";
  if (!IsHash(untrusted.sha256())) {
    return absl::InvalidArgumentError(absl::StrCat(
        "no ", name, " given: send the data, or its SHA-256 as 64 ",
        "lower-case hex digits"));
  }
  Uploads::Result result =
      store_.Get(user_, role, untrusted.sha256(), uploads_);
  if (!result.ok() || *result != nullptr) return result;
  return absl::NotFoundError(absl::StrCat("npud does not have the ", name, " ",
                                          untrusted.sha256(),
                                          "; send the data"));
}

absl::Status KernelLoader::Check(Kernel& kernel, bool preflight) const {
  if (const formats::Instructions* code = InstructionsOf(kernel);
      code != nullptr && code->form == formats::InstructionForm::kDpuSequence &&
      !kernel.raw_instructions) {
    NPUD_RETURN_IF_ERROR(formats::ParseInstructions(code->binary).status());
  }
  const formats::Design& design = *kernel.design->design;
  if (design.form == formats::DesignForm::kFullElf && !target_.runs_full_elfs) {
    return absl::UnimplementedError(
        "the design is a full ELF, which this machine's amdxdna driver is too "
        "old to run; "
        "use Linux 6.19 or newer, or build an xclbin and instructions");
  }
  kernel.warnings.clear();
  if (!preflight || !kernel.preflight) {
    NPUD_RETURN_IF_ERROR(formats::CheckWidth(target_, design));
    return formats::CheckPairing(design, InstructionsOf(kernel));
  }
  NPUD_ASSIGN_OR_RETURN(kernel.warnings, formats::PreflightLoad(
                                             target_, design, *kernel.signature,
                                             InstructionsOf(kernel)));
  for (std::string& warning : kernel.warnings) warning = Printable(warning);
  return absl::OkStatus();
}

const formats::Instructions* InstructionsOf(const Kernel& kernel) {
  return kernel.instructions ? &*kernel.instructions->instructions : nullptr;
}

v1::LoadKernelResponse Describe(const Kernel& kernel) {
  v1::LoadKernelResponse response;
  response.set_name(Printable(kernel.signature->name));
  response.set_buffer_count(kernel.signature->buffer_count);
  response.mutable_warnings()->Assign(kernel.warnings.begin(),
                                      kernel.warnings.end());
  const formats::Analysis* analysis =
      formats::AnalysisOf(*kernel.signature, InstructionsOf(kernel));
  if (analysis == nullptr) return response;
  response.set_scratchpad_bytes(analysis->scratchpad_bytes);
  for (const formats::BufferUse& use : analysis->buffers) {
    v1::BufferUse& buffer = *response.add_buffers();
    buffer.set_index(use.index);
    buffer.set_access(ToProto(use.access));
    buffer.set_bytes(use.bytes);
  }
  return response;
}

}  // namespace npud::daemon
