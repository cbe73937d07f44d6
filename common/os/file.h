#ifndef NPUD_COMMON_OS_FILE_H_
#define NPUD_COMMON_OS_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace npud {

// Reads a whole file, pipe or device, refusing one of more than `limit` bytes.
// Errors name the path. One that does not fit in memory is kResourceExhausted.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     uint64_t limit);

absl::Status WriteAll(int fd, std::string_view bytes);

// Returns PREFIX/`relative` for the running program PREFIX/bin/NAME.
absl::StatusOr<std::filesystem::path> InstalledPath(std::string_view relative);

}  // namespace npud

#endif  // NPUD_COMMON_OS_FILE_H_
