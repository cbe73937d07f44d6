// NumPy's .npy format, versions 1 to 3, for arrays that are plain memory.

#ifndef NPUD_TOOLS_NPUCTL_RUN_NPY_H_
#define NPUD_TOOLS_NPUCTL_RUN_NPY_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tools/npuctl/run/dtype.h"

namespace npud::npuctl {

struct NpyArray {
  ArrayType type;
  std::string_view data;  // Points into the file.
};

bool IsNpy(std::string_view file);

// Refuses a damaged file, and an array whose bytes an NPU would misread:
// big-endian, in Fortran order, or not of numbers.
absl::StatusOr<NpyArray> ParseNpy(std::string_view untrusted);

// What precedes the data in a file.
std::string NpyHeader(const ArrayType& type);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_NPY_H_
