#include <nlohmann/json.hpp>

#include "tools/npuctl/inspect/report.h"

namespace npud {
namespace {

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
  json["complete"] = analysis.complete;
  json["warnings"] = inspection.warnings;
  json["design"] = inspection.design ? DesignJson(inspection) : Json();
  json["instructions"] =
      inspection.instructions ? InstructionsJson(inspection) : Json();
  return json;
}

}  // namespace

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
