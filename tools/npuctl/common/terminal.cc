#include "tools/npuctl/common/terminal.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/os/file.h"

namespace npud::npuctl {
namespace {

// Code points, which is near enough.
size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string FormatTable(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A last cell is not padded, so it may be long without moving others.
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell;
      if (i + 1 < row.size()) line.append(widths[i] - Width(cell) + 2, ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string Shorten(const std::string& text, size_t width) {
  if (Width(text) <= width) return text;
  size_t end = 0;
  for (size_t seen = 0; (text[end] & 0xc0) == 0x80 || ++seen < width;) ++end;
  return text.substr(0, end) + ">";
}

std::string FormatTime(std::chrono::nanoseconds time) {
  const auto ns = static_cast<double>(time.count());
  if (ns < 1e6) return absl::StrFormat("%.1f us", ns / 1e3);
  if (ns < 1e9) return absl::StrFormat("%.2f ms", ns / 1e6);
  if (ns < 60e9) return absl::StrFormat("%.2f s", ns / 1e9);
  return absl::FormatDuration(
      absl::Trunc(absl::FromChrono(time), absl::Seconds(1)));
}

absl::StatusOr<uint32_t> ParseUser(const std::string& text) {
  if (const passwd* user = getpwnam(text.c_str())) return user->pw_uid;
  if (uint32_t uid = 0; absl::SimpleAtoi(text, &uid)) return uid;
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no user ", Quoted(text), "; give a name or a number"));
}

std::string OutputPath(const std::string& text) {
  return text == "-" ? "/dev/stdout" : text;
}

int ExitCodeFor(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kExitOk;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kResourceExhausted:
      return kExitRefused;
    case absl::StatusCode::kUnavailable:
      return kExitNoDaemon;
    case absl::StatusCode::kInternal:
      return kExitSickDevice;
    case absl::StatusCode::kDeadlineExceeded:
      return kExitQueueDeadline;
    case absl::StatusCode::kPermissionDenied:
      return kExitNoPermission;
    default:
      return kExitJobFailed;
  }
}

void Say(const std::string& line) {
  std::cerr << absl::StrCat("npuctl: ", line, "\n");
}

int Fail(const absl::Status& error) {
  Say(Printable(std::string(error.message()), 1 << 16));
  return ExitCodeFor(error);
}

int Print(std::string_view text) {
  const absl::Status status = WriteAll(STDOUT_FILENO, text);
  if (status.ok()) return kExitOk;
  return Fail(
      absl::UnknownError(absl::StrCat("standard output: ", status.message())));
}

}  // namespace npud::npuctl
