#include "tools/npuctl/inspect/inspect.h"

#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/file_kind.h"
#include "common/formats/preflight.h"
#include "common/os/file.h"
#include "tools/npuctl/inspect/report.h"

namespace npud {
namespace {

namespace fs = std::filesystem;

template <typename T>
absl::StatusOr<T> Naming(const fs::path& path, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return absl::Status(
      result.status().code(),
      absl::StrCat(Quoted(path.native()), ": ", result.status().message()));
}

absl::Status AddInstructions(const std::string& bytes,
                             const InspectOptions& options,
                             Inspection& inspection) {
  absl::StatusOr<formats::Instructions> parsed =
      formats::ParseInstructions(bytes, {.dpu_sequence = options.dpu_sequence});
  if (parsed.ok() && !parsed->analysis.damage.ok()) {
    parsed = absl::Status(parsed->analysis.damage);
  }
  NPUD_ASSIGN_OR_RETURN(
      inspection.instructions,
      Naming(inspection.files.instructions, std::move(parsed)));
  inspection.analysis = inspection.instructions->analysis;
  inspection.warnings = inspection.analysis->warnings;
  return absl::OkStatus();
}

// Runs preflight for the device that the files are made for.
absl::Status CheckTogether(Inspection& inspection) {
  if (inspection.kernel->analysis) {
    inspection.analysis = inspection.kernel->analysis;
  }
  if (!inspection.analysis) return absl::OkStatus();
  const formats::Design& design = *inspection.design;
  const formats::Target target = {
      .generation = inspection.analysis->generation.value_or(
          design.likely_generation.value_or(Generation::kNpu1)),
      .columns = design.columns};
  NPUD_ASSIGN_OR_RETURN(
      inspection.warnings,
      formats::PreflightLoad(
          target, design, *inspection.kernel,
          inspection.instructions ? &*inspection.instructions : nullptr));
  return absl::OkStatus();
}

void AddParameters(Inspection& inspection) {
  if (!inspection.analysis || inspection.analysis->scratchpad_bytes == 0)
    return;
  const auto file = formats::ParameterFile::Read(
      inspection.files.parameters(),
      inspection.kernel ? inspection.kernel->name : "");
  const absl::Status fits =
      file.ok() ? file->CheckSize(inspection.analysis->scratchpad_bytes / 4)
                : file.status();
  if (fits.ok()) {
    inspection.parameters = file->parameters();
    std::erase_if(inspection.parameters,
                  [](const auto& parameter) { return !parameter.word; });
  } else if (!absl::IsNotFound(fits)) {
    inspection.warnings.emplace_back(fits.message());
  }
}

// Whether a file that was named alone is to be read as instructions. Other
// files are explained by the design parser.
bool HoldsInstructions(const std::string& bytes,
                       const InspectOptions& options) {
  using formats::FileKind;
  const FileKind kind = formats::KindOf(bytes);
  if (kind == FileKind::kNpuElf) return formats::ParseInstructions(bytes).ok();
  return kind == FileKind::kTransaction || kind == FileKind::kLegacySequence ||
         kind == FileKind::kDpuSequence || kind == FileKind::kText ||
         (kind == FileKind::kUnknown && options.dpu_sequence);
}

absl::StatusOr<Inspection> InspectOne(const InspectOptions& options,
                                      std::optional<Generation> generation) {
  Inspection inspection;
  formats::DesignFiles& files = inspection.files;
  NPUD_ASSIGN_OR_RETURN(files, formats::ResolveDesignFiles(
                                   {.design = options.path,
                                    .instructions = options.instructions,
                                    .generation = generation,
                                    .need_instructions = false,
                                    .dpu_sequence = options.dpu_sequence}));
  NPUD_ASSIGN_OR_RETURN(const std::string first,
                        ReadFile(files.design, formats::kMaxDesignBytes));
  if (files.instructions.empty() && HoldsInstructions(first, options)) {
    std::swap(files.design, files.instructions);
    NPUD_RETURN_IF_ERROR(AddInstructions(first, options, inspection));
    return inspection;
  }

  NPUD_ASSIGN_OR_RETURN(inspection.design,
                        Naming(files.design, formats::ParseDesign(first)));
  if (!files.instructions.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        const std::string second,
        ReadFile(files.instructions, formats::kMaxInstructionBytes));
    NPUD_RETURN_IF_ERROR(AddInstructions(second, options, inspection));
  }
  NPUD_ASSIGN_OR_RETURN(
      const formats::Kernel* kernel,
      formats::SelectKernelFor(
          *inspection.design, options.kernel,
          inspection.instructions ? &*inspection.instructions : nullptr));
  inspection.kernel = *kernel;
  NPUD_RETURN_IF_ERROR(CheckTogether(inspection));
  return inspection;
}

absl::Status InspectAndPrint(const InspectOptions& options) {
  std::vector<Inspection> inspections;
  const std::vector<Generation> generations =
      formats::GenerationsIn(options.path);
  if (generations.size() > 1 && options.instructions.empty()) {
    for (const Generation generation : generations) {
      NPUD_ASSIGN_OR_RETURN(inspections.emplace_back(),
                            InspectOne(options, generation));
      inspections.back().subfolder = GenerationName(generation);
    }
  } else {
    NPUD_ASSIGN_OR_RETURN(inspections.emplace_back(),
                          InspectOne(options, std::nullopt));
  }
  for (Inspection& inspection : inspections) AddParameters(inspection);
  return WriteAll(STDOUT_FILENO, options.json ? InspectionJson(inspections)
                                              : InspectionText(inspections));
}

}  // namespace

int Inspect(const InspectOptions& options) {
  const absl::Status status = InspectAndPrint(options);
  if (status.ok()) return kExitOk;
  std::cerr << "npuctl: " << Printable(std::string(status.message())) << "\n";
  return kExitRefused;
}

}  // namespace npud
