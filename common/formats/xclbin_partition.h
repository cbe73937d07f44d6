// An xclbin's AIE_PARTITION section: the width, and the PDIs (boot images) that
// set the array up for each kernel.

#ifndef NPUD_COMMON_FORMATS_XCLBIN_PARTITION_H_
#define NPUD_COMMON_FORMATS_XCLBIN_PARTITION_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/generation.h"

namespace npud::formats {

struct Partition {
  uint32_t columns = 0;
  std::set<uint16_t> kernel_ids;  // Those that have a PDI.
  std::optional<Generation> likely_generation;
};

absl::StatusOr<Partition> ReadPartition(std::string_view section);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_XCLBIN_PARTITION_H_
