// Times and sizes, spelled the same way in every flag and setting. An error is
// kInvalidArgument and quotes the text; the caller names the flag.

#ifndef NPUD_COMMON_BASE_UNITS_H_
#define NPUD_COMMON_BASE_UNITS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace npud {

// "30" (seconds), "500ms", "1m 30s", "7d" or "inf". It must be positive.
absl::StatusOr<absl::Duration> ParseTime(const std::string& text);
absl::StatusOr<absl::Duration> ParseTimeOrZero(const std::string& text);

// "4096", "0x1000", "64K", "2mb" or "1.5 GiB", from 1 B to 1024 TiB. All units
// are powers of 1024.
absl::StatusOr<uint64_t> ParseSize(const std::string& text);

// In the largest unit that loses nothing, unlike FormatBytes: "1536KiB".
std::string FormatExactSize(uint64_t bytes);

}  // namespace npud

#endif  // NPUD_COMMON_BASE_UNITS_H_
