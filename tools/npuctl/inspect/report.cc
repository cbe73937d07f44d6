#include "tools/npuctl/inspect/report.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/text.h"

namespace npud {
namespace {

void AddLine(std::string& text, const char* label, const std::string& value) {
  absl::StrAppendFormat(&text, "%-14s%s\n", label, value);
}

std::string Words(const char* identifier) {
  return absl::StrReplaceAll(identifier,
                             {{"_", " "}, {"elf", "ELF"}, {"dpu", "DPU"}});
}

std::string Signature(const formats::Kernel& kernel) {
  const auto name = [](std::string* out, const formats::Argument& argument) {
    *out += Printable(argument.name);
    if (argument.lacks_bank) *out += " [no memory bank]";
  };
  return absl::StrCat(Printable(kernel.QualifiedName()), "(",
                      absl::StrJoin(kernel.arguments, ", ", name), ")");
}

void AddDesign(std::string& text, const Inspection& inspection) {
  const formats::Design& design = *inspection.design;
  AddLine(text, "design", Printable(inspection.files.design.native()));
  AddLine(text, "  form", Words(formats::DesignFormName(design.form)));
  AddLine(text, "  columns", absl::StrCat(design.columns));
  if (!design.uuid.empty()) AddLine(text, "  uuid", design.uuid);
  for (const formats::Kernel& kernel : design.kernels) {
    const char* note = "";
    if (!kernel.is_npu) {
      note = "  [not an NPU kernel]";
    } else if (!kernel.defect.ok()) {
      note = "  [unusable]";
    } else if (design.kernels.size() > 1 &&
               kernel.name == inspection.kernel->name) {
      note = "  [selected]";
    }
    AddLine(text, "  kernel", Signature(kernel) + note);
  }
}

void AddInstructions(std::string& text, const Inspection& inspection) {
  const formats::Instructions& instructions = *inspection.instructions;
  AddLine(text, "instructions",
          Printable(inspection.files.instructions.native()));
  AddLine(text, "  form",
          Words(formats::InstructionFormName(instructions.form)) +
              (instructions.hex_text ? ", as hex text" : ""));
  AddLine(text, "  size",
          absl::StrCat(instructions.binary.size(), " bytes, ",
                       instructions.analysis.operations, " operations"));
  if (instructions.analysis.columns) {
    AddLine(text, "  columns", absl::StrCat(*instructions.analysis.columns));
  }
}

std::string GenerationText(const Inspection& inspection) {
  if (inspection.analysis && inspection.analysis->generation) {
    return GenerationName(*inspection.analysis->generation);
  }
  if (inspection.design && inspection.design->likely_generation) {
    return absl::StrCat("not stated; probably ",
                        GenerationName(*inspection.design->likely_generation));
  }
  return "not stated";
}

void AddScratchpad(std::string& text, const Inspection& inspection) {
  const uint32_t bytes = inspection.analysis->scratchpad_bytes;
  if (bytes == 0) return;
  AddLine(
      text, "scratchpad",
      absl::StrCat(bytes, " bytes; set its values with `npuctl run --param`"));
  for (const auto& parameter : inspection.parameters) {
    std::string about = absl::StrCat(parameter.type, ", ", parameter.kind);
    if (parameter.most < INT32_MAX)
      absl::StrAppend(&about, ", ", parameter.least, " to ", parameter.most);
    AddLine(text, absl::StrCat("  word ", parameter.word.value_or(0)).c_str(),
            Printable(parameter.name + " (" + about + ")"));
  }
}

void AddBuffers(std::string& text, const Inspection& inspection) {
  const formats::Analysis& analysis = *inspection.analysis;
  if (analysis.buffers.empty()) {
    AddLine(text, "buffers", "none seen");
    return;
  }
  constexpr char kRow[] = "%-8s%-10s %-12s%s\n";
  absl::StrAppendFormat(&text, kRow, "\nBUFFER  ", "ARGUMENT", "ACCESS",
                        "BYTES");
  for (const formats::BufferUse& use : analysis.buffers) {
    const formats::Argument* argument =
        inspection.kernel ? inspection.kernel->FindBuffer(use.index) : nullptr;
    absl::StrAppendFormat(
        &text, kRow, absl::StrCat(use.index),
        argument == nullptr ? "-" : Printable(argument->name),
        formats::AccessName(use.access),
        use.bytes == 0 ? "cannot tell" : absl::StrCat(use.bytes));
  }
}

using Json = nlohmann::ordered_json;

Json GenerationJson(std::optional<Generation> generation) {
  return generation ? Json(GenerationName(*generation)) : Json();
}

const char* RoleName(formats::Role role) {
  switch (role) {
    case formats::Role::kOpcode:
      return "opcode";
    case formats::Role::kInstructions:
      return "instructions";
    case formats::Role::kInstructionCount:
      return "instruction_count";
    case formats::Role::kBuffer:
      break;
  }
  return "buffer";
}

Json KernelJson(const formats::Kernel& kernel) {
  Json json;
  json["name"] = kernel.name;
  json["instance"] = kernel.instance;
  json["npu"] = kernel.is_npu;
  json["arguments"] = Json::array();
  for (const formats::Argument& argument : kernel.arguments) {
    Json& entry = json["arguments"].emplace_back();
    entry["index"] = argument.index;
    entry["name"] = argument.name;
    entry["pointer"] = argument.is_pointer;
    if (!kernel.is_npu) continue;
    entry["role"] = RoleName(argument.role);
    if (argument.role == formats::Role::kBuffer) {
      entry["buffer"] = argument.buffer;
    }
    if (argument.lacks_bank) entry["lacks_bank"] = true;
  }
  return json;
}

Json DesignJson(const Inspection& inspection) {
  const formats::Design& design = *inspection.design;
  Json json;
  json["path"] = inspection.files.design.native();
  json["form"] = formats::DesignFormName(design.form);
  json["columns"] = design.columns;
  json["uuid"] = design.uuid;
  json["likely_generation"] = GenerationJson(design.likely_generation);
  json["selected_kernel"] = inspection.kernel->name;
  for (const formats::Kernel& kernel : design.kernels) {
    json["kernels"].push_back(KernelJson(kernel));
  }
  return json;
}

Json InstructionsJson(const Inspection& inspection) {
  const formats::Instructions& instructions = *inspection.instructions;
  const std::optional<uint32_t> columns = instructions.analysis.columns;
  Json json;
  json["path"] = inspection.files.instructions.native();
  json["form"] = formats::InstructionFormName(instructions.form);
  json["hex_text"] = instructions.hex_text;
  json["bytes"] = instructions.binary.size();
  json["operations"] = instructions.analysis.operations;
  json["columns"] = columns ? Json(*columns) : Json();
  return json;
}

Json OneJson(const Inspection& inspection) {
  const formats::Analysis analysis =
      inspection.analysis.value_or(formats::Analysis{.complete = false});
  Json json;
  json["generation"] = GenerationJson(analysis.generation);
  json["buffers"] = Json::array();
  for (const formats::BufferUse& use : analysis.buffers) {
    Json& entry = json["buffers"].emplace_back();
    entry["index"] = use.index;
    entry["access"] = formats::AccessName(use.access);
    entry["bytes"] = use.bytes;
  }
  json["scratchpad_bytes"] = analysis.scratchpad_bytes;
  json["parameters"] = Json::array();
  for (const auto& parameter : inspection.parameters) {
    json["parameters"].push_back({{"name", parameter.name},
                                  {"word", parameter.word.value_or(0)},
                                  {"type", parameter.type},
                                  {"kind", parameter.kind}});
  }
  json["complete"] = analysis.complete;
  json["warnings"] = inspection.warnings;
  json["design"] = inspection.design ? DesignJson(inspection) : Json();
  json["instructions"] =
      inspection.instructions ? InstructionsJson(inspection) : Json();
  return json;
}

}  // namespace

std::string InspectionText(std::span<const Inspection> inspections) {
  std::string text;
  for (const Inspection& inspection : inspections) {
    if (!text.empty()) text += "\n";
    if (inspection.design) AddDesign(text, inspection);
    if (inspection.instructions) AddInstructions(text, inspection);
    AddLine(text, "generation", GenerationText(inspection));
    if (inspection.analysis) {
      AddScratchpad(text, inspection);
      AddBuffers(text, inspection);
    } else {
      AddLine(text, "buffers", "name the instructions too, to see them");
    }
    for (const std::string& warning : inspection.warnings) {
      absl::StrAppend(&text, "warning: ", Printable(warning), "\n");
    }
  }
  return text;
}

std::string InspectionJson(std::span<const Inspection> inspections) {
  Json json;
  for (const Inspection& inspection : inspections) {
    (inspection.subfolder.empty() ? json : json[inspection.subfolder]) =
        OneJson(inspection);
  }
  // Paths and names need not be UTF-8.
  return json.dump(2, ' ', /*ensure_ascii=*/true,
                   Json::error_handler_t::replace) +
         "\n";
}

}  // namespace npud
