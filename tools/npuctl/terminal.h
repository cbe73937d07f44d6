// How `run` and `status` speak to people and to shells.

#ifndef NPUD_TOOLS_NPUCTL_TERMINAL_H_
#define NPUD_TOOLS_NPUCTL_TERMINAL_H_

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace npud::npuctl {

using Table = std::vector<std::vector<std::string>>;

// Aligns the cells, which it makes printable, in columns.
std::string FormatTable(const Table& rows);

// "52.1 us", "35.2 ms", "1.50 s", "2h5m3s".
std::string FormatTime(std::chrono::nanoseconds time);

int ExitCodeFor(const absl::Status& status);

// Prints `error` on standard error and returns its exit code.
int Fail(const absl::Status& error);

// Writes to standard output and returns the exit code.
int Print(std::string_view text);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_TERMINAL_H_
