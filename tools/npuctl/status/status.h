// `npuctl status`, `devices` and `metrics`: one look at the present.

#ifndef NPUD_TOOLS_NPUCTL_STATUS_STATUS_H_
#define NPUD_TOOLS_NPUCTL_STATUS_STATUS_H_

#include <string>

namespace npud {

struct StatusOptions {
  // Leaves an idle NPU asleep, and shows outsiders as last counted.
  bool cached = false;
  bool json = false;
};

// Prints who has the NPU and who waits for it. Returns the exit code.
int ShowStatus(const StatusOptions& options);

struct DevicesOptions {
  bool json = false;
};

// Lists the NPUs in sysfs; it needs no npud, and wakes no device. Returns the
// exit code, which is not 0 if there is no NPU.
int ShowDevices(const DevicesOptions& options);

struct MetricsOptions {
  // Replaced in one step, as a textfile collector needs.
  std::string path = "/dev/stdout";
  bool json = false;
};

// Writes what a scrape would get, with no port open. Returns the exit code.
int WriteMetrics(const MetricsOptions& options);

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_STATUS_STATUS_H_
