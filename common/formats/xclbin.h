#ifndef NPUD_COMMON_FORMATS_XCLBIN_H_
#define NPUD_COMMON_FORMATS_XCLBIN_H_

#include "absl/status/statusor.h"
#include "common/formats/design.h"
#include "common/formats/xclbin_sections.h"

namespace npud::formats {

// Joins what the sections say about each kernel. Leaves `uuid` empty.
absl::StatusOr<Design> ParseXclbin(const XclbinSections& sections);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_XCLBIN_H_
