// Writes the JSON trace event format of Chrome and Perfetto.

#ifndef NPUD_TOOLS_NPUCTL_HISTORY_TRACE_FILE_H_
#define NPUD_TOOLS_NPUCTL_HISTORY_TRACE_FILE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace npud::npuctl {

struct Span {
  // The heading that its track is shown under, and the track's name.
  std::string group;
  std::string track;
  std::string name;
  // If equal, it is an instant.
  absl::Time start;
  absl::Time end;
  // Empty values are left out.
  std::map<std::string, std::string> notes;
  // If later than `start`, a span of this name is nested in its beginning.
  absl::Time prelude_end = absl::InfinitePast();
  std::string prelude;
};

// The format forbids spans of one track to overlap, so a track gets as many
// numbered rows as it needs. Times count from the earliest span.
std::string ToTraceFile(std::vector<Span> spans);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_HISTORY_TRACE_FILE_H_
