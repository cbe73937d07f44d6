// `npuctl inspect`: describes a design or its instructions, with no daemon.

#ifndef NPUD_TOOLS_NPUCTL_INSPECT_INSPECT_H_
#define NPUD_TOOLS_NPUCTL_INSPECT_INSPECT_H_

#include <string>

namespace npud {

struct InspectOptions {
  std::string path;          // A design, instructions, or a design's folder.
  std::string instructions;  // Optional; `path` is then a design.
  std::string kernel;        // --kernel: the one that the instructions are for.
  bool dpu_sequence = false;  // --dpu-sequence
  bool json = false;          // --json
};

// Prints the description, or an error, and returns the exit code.
int Inspect(const InspectOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_INSPECT_INSPECT_H_
