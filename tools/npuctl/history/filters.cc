#include "tools/npuctl/history/filters.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "tools/npuctl/common/terminal.h"

namespace npud::npuctl {
namespace {

absl::StatusOr<absl::Time> ParseSince(const std::string& text) {
  const absl::StatusOr<absl::Duration> ago = ParseTime(text);
  if (ago.ok()) return absl::Now() - *ago;
  for (const char* format : {"%E4Y-%m-%d", "%E4Y-%m-%d %H:%M",
                             "%E4Y-%m-%d %H:%M:%E*S", absl::RFC3339_full}) {
    absl::Time time;
    if (absl::ParseTime(format, text, absl::LocalTimeZone(), &time, nullptr))
      return time;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      ago.status().message(), ", nor a date such as '2026-03-01 18:00'"));
}

}  // namespace

absl::StatusOr<v1::ReadEventsRequest> RequestFor(
    const HistoryFilters& filters) {
  v1::ReadEventsRequest request;
  request.set_stored(true);
  // As npud keeps labels.
  request.set_label(Printable(filters.label));
  if (!filters.user.empty()) {
    NPUD_ASSIGN_OR_RETURN(const uint32_t uid, ParseUser(filters.user));
    request.set_uid(uid);
  }
  if (!filters.since.empty()) {
    NPUD_ASSIGN_OR_RETURN(const absl::Time since,
                          ForFlag("--since", ParseSince(filters.since)));
    request.set_since_us(std::max<int64_t>(0, absl::ToUnixMicros(since)));
  }
  return request;
}

void SayHistoryFault(const std::string& fault) {
  if (!fault.empty()) Say("some history may be missing: " + Printable(fault));
}

}  // namespace npud::npuctl
