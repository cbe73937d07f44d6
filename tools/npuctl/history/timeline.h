// `npuctl timeline`: npud's event log as a trace that Perfetto opens.

#ifndef NPUD_TOOLS_NPUCTL_HISTORY_TIMELINE_H_
#define NPUD_TOOLS_NPUCTL_HISTORY_TIMELINE_H_

#include <string>

namespace npud {

struct TimelineOptions {
  std::string path = "npud-timeline.json";
  // How far back it reaches; empty for all that npud has kept.
  std::string since;
  // Prints the trace instead of writing the file.
  bool json = false;
};

// Returns the exit code.
int WriteTimeline(const TimelineOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_HISTORY_TIMELINE_H_
