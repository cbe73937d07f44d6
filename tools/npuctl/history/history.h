// `npuctl jobs` and `npuctl events`: two views of npud's event log.

#ifndef NPUD_TOOLS_NPUCTL_HISTORY_HISTORY_H_
#define NPUD_TOOLS_NPUCTL_HISTORY_HISTORY_H_

#include <cstdint>
#include <optional>

#include "tools/npuctl/history/filters.h"

namespace npud {

struct HistoryOptions {
  // By default 20, or with `since` all.
  std::optional<uint32_t> last;
  bool all = false;
  bool failed = false;
  npuctl::HistoryFilters filters;
  uint64_t job = 0;
  // For events only.
  bool follow = false;
  bool json = false;
};

// Each prints its view, or an error, and returns the exit code.
int ShowJobs(const HistoryOptions& options);
int ShowEvents(const HistoryOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_HISTORY_HISTORY_H_
