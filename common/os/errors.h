// Errors of system calls, with advice that follows from the errno alone.

#ifndef NPUD_COMMON_OS_ERRORS_H_
#define NPUD_COMMON_OS_ERRORS_H_

#include <filesystem>
#include <string>
#include <system_error>

#include "absl/status/status.h"

namespace npud {

// absl::ErrnoToStatus, which also says what to do if descriptors or memory have
// run out. If the call was to create or remove the file at `entry`, it says as
// well what is wrong with that file's folder.
absl::Status ErrnoError(int error, const std::string& what,
                        const std::filesystem::path& entry = {});

// For what std::thread throws.
absl::Status ThreadError(const std::system_error& error);

}  // namespace npud

#endif  // NPUD_COMMON_OS_ERRORS_H_
