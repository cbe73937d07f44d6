// `npuctl metrics`: what a scrape would get, with no port open.

#ifndef NPUD_TOOLS_NPUCTL_STATUS_METRICS_H_
#define NPUD_TOOLS_NPUCTL_STATUS_METRICS_H_

#include <string>

namespace npud {

struct MetricsOptions {
  // Replaced in one step, as a textfile collector needs.
  std::string path = "/dev/stdout";
  bool json = false;
};

// Returns the exit code.
int WriteMetrics(const MetricsOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_STATUS_METRICS_H_
