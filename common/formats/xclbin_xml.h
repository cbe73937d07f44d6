// The kernels that an xclbin's XML declares.

#ifndef NPUD_COMMON_FORMATS_XCLBIN_XML_H_
#define NPUD_COMMON_FORMATS_XCLBIN_XML_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/formats/design.h"

namespace npud::formats {

struct DeclaredKernel {
  std::string name;
  std::optional<uint16_t> id;       // Only NPU kernels have one.
  std::vector<Argument> arguments;  // With no roles yet.
  // Why an NPU could not run it. XRT loads the file all the same.
  absl::Status defect;
};

absl::StatusOr<std::vector<DeclaredKernel>> ReadKernelXml(std::string_view xml);

// XRT puts kernel and instance names into a std::regex without escaping them.
absl::Status CheckKernelName(std::string_view name);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_XCLBIN_XML_H_
