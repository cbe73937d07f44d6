// The element types that npuctl can compare and name in a .npy file.

#ifndef NPUD_TOOLS_NPUCTL_RUN_DTYPE_H_
#define NPUD_TOOLS_NPUCTL_RUN_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace npud::npuctl {

struct Dtype {
  const char* name;  // As NumPy spells it.
  const char* code;  // In a .npy header, without the byte order.
  size_t size;
  // Exact for every type. `element` need not be aligned.
  long double (*read)(const char* element);
};

std::span<const Dtype> AllDtypes();
// Null if there is none of that name.
const Dtype* FindDtype(std::string_view name);
// "bool, int8, ...".
std::string DtypeNames();

struct ArrayType {
  const Dtype* dtype = nullptr;
  std::vector<uint64_t> shape;

  // Saturates rather than overflows.
  uint64_t bytes() const;
  bool operator==(const ArrayType&) const = default;
};

// "float32[128,128]".
std::string Describe(const ArrayType& type);

struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// Compares two arrays of `type`. An element passes if it is within
// absolute + relative * |expected|, or if both are NaN. Gives kAborted, with
// the count, the first and the largest of the differences.
absl::Status Compare(std::string_view actual, std::string_view expected,
                     const ArrayType& type, const Tolerance& tolerance);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_DTYPE_H_
