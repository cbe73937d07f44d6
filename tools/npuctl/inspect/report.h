// What `npuctl inspect` found, and its two renderings.

#ifndef NPUD_TOOLS_NPUCTL_INSPECT_REPORT_H_
#define NPUD_TOOLS_NPUCTL_INSPECT_REPORT_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/formats/design.h"
#include "common/formats/design_files.h"
#include "common/formats/instructions.h"
#include "common/formats/parameter_file.h"

namespace npud {

// Has a design, instructions, or both.
struct Inspection {
  std::string subfolder;  // "npu1" or "npu2", in a folder that has both.
  formats::DesignFiles files;
  std::optional<formats::Design> design;
  std::optional<formats::Kernel> kernel;  // The one that a job would run.
  std::optional<formats::Instructions> instructions;
  std::optional<formats::Analysis> analysis;  // Of what that job would run.
  // The names of its scratchpad's words, if they were found.
  std::vector<formats::ParameterFile::Parameter> parameters;
  std::vector<std::string> warnings;
};

// Both take one inspection, or one for each subfolder, and end with a newline.
std::string InspectionText(std::span<const Inspection> inspections);
std::string InspectionJson(std::span<const Inspection> inspections);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_INSPECT_REPORT_H_
