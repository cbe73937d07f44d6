// How the subcommands speak to people and to shells.

#ifndef NPUD_TOOLS_NPUCTL_COMMON_TERMINAL_H_
#define NPUD_TOOLS_NPUCTL_COMMON_TERMINAL_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace npud::npuctl {

// How long a command waits before it says what for.
inline constexpr absl::Duration kNoticeAfter = absl::Seconds(2);

using Table = std::vector<std::vector<std::string>>;

// Aligns the cells, which it makes printable, in columns.
std::string FormatTable(const Table& rows);

// Cuts printable text to `width` characters, of which the last is then ">".
std::string Shorten(const std::string& text, size_t width);

// "52.1 us", "35.2 ms", "1.50 s", "2h5m3s".
std::string FormatTime(std::chrono::nanoseconds time);

// Puts the flag's name before an error: ForFlag("--since", ParseTime(text)).
template <typename T>
absl::StatusOr<T> ForFlag(const char* flag, absl::StatusOr<T> value) {
  if (value.ok()) return value;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", value.status().message()));
}

// A user's name or number.
absl::StatusOr<uint32_t> ParseUser(const std::string& text);

// An output's path, with "-" made standard output.
std::string OutputPath(const std::string& text);

// One of common/base/exit_code.h. npud.proto says what each status code means.
int ExitCodeFor(const absl::Status& status);

// Writes "npuctl: " and `line`, which must be printable, to standard error.
void Say(const std::string& line);

// Prints `error` on standard error and returns its exit code.
int Fail(const absl::Status& error);

// Writes to standard output and returns the exit code.
int Print(std::string_view text);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_COMMON_TERMINAL_H_
