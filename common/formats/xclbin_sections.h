// The container of an xclbin and its binary tables. XRT trusts the counts,
// indices and names in these, so each one is checked here.

#ifndef NPUD_COMMON_FORMATS_XCLBIN_SECTIONS_H_
#define NPUD_COMMON_FORMATS_XCLBIN_SECTIONS_H_

#include <cstdint>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace npud::formats {

// Its views point into the bytes that were read.
struct XclbinSections {
  std::string_view uuid;       // 16 bytes.
  std::string_view xml;        // EMBEDDED_METADATA
  std::string_view partition;  // AIE_PARTITION
  // The compute units, each named "kernel:instance".
  std::vector<std::string_view> units;
  // The (unit, argument) pairs that are connected to a memory bank.
  std::set<std::pair<uint32_t, uint32_t>> connected;
};

// REQUIRES: `untrusted` begins with the xclbin magic.
absl::StatusOr<XclbinSections> ReadXclbinSections(std::string_view untrusted);

// InvalidArgument, with the advice that goes with any damaged xclbin.
absl::Status DamagedXclbin(std::string_view detail);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_XCLBIN_SECTIONS_H_
