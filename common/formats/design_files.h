// Finds the files of a design that a user names. This reads paths, so it is for
// clients only: npud opens no path that a client names.

#ifndef NPUD_COMMON_FORMATS_DESIGN_FILES_H_
#define NPUD_COMMON_FORMATS_DESIGN_FILES_H_

#include <filesystem>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/generation.h"

namespace npud::formats {

struct DesignRequest {
  // A file; a folder that holds a design and its instructions; or a folder with
  // one such subfolder per generation, named npu1 and npu2.
  std::filesystem::path design;
  std::filesystem::path instructions;  // If not empty, used as it is.
  // Chooses the subfolder. May be left out if there is only one.
  std::optional<Generation> generation;
  // If false, an xclbin without instructions is no error, as for a kernel that
  // gets them with each run.
  bool need_instructions = true;
  bool dpu_sequence = false;  // A bare one counts as instructions too.
};

struct DesignFiles {
  std::filesystem::path design;
  std::filesystem::path instructions;  // Empty if there are none.

  // Where the names of a scratchpad's words would be: beside the ELF.
  std::filesystem::path parameters() const {
    return (instructions.empty() ? design : instructions).parent_path() /
           "params.txt";
  }
};

// In a folder, the usual names (final.xclbin, insts.bin) come first, and then
// content decides. A design named as a file is never paired with a neighbour,
// and is not read, so it may be a pipe. Gives NotFound, with what was sought
// and where, or InvalidArgument, with the candidates, if there are several.
absl::StatusOr<DesignFiles> ResolveDesignFiles(const DesignRequest& request);

// The generations that `folder` has a subfolder for.
std::vector<Generation> GenerationsIn(const std::filesystem::path& folder);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_DESIGN_FILES_H_
