// What `npuctl run` saw, as far as it got.

#ifndef NPUD_TOOLS_NPUCTL_RUN_REPORT_H_
#define NPUD_TOOLS_NPUCTL_RUN_REPORT_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "npud/daemon_status.h"
#include "npud/job.h"
#include "tools/npuctl/run/dtype.h"

namespace npud::npuctl {

struct RunReport {
  struct Output {
    size_t index = 0;
    std::string file;
    size_t bytes = 0;               // Of the buffer, not the file.
    std::string format;             // "raw", "npy" or "trace".
    std::optional<ArrayType> type;  // Of a .npy file.
  };

  std::optional<DeviceInfo> device;
  std::string kernel;
  std::optional<RunResult> first;
  RunState state = RunState::kUnknown;  // Of the last run.
  std::optional<RunResult> failed;      // The last run, unless it completed.
  // One entry for each run. `total` is the whole call, as the client saw it.
  std::vector<std::chrono::nanoseconds> total;
  std::vector<std::chrono::nanoseconds> npu;
  size_t state_kept = 0;  // How many runs are known to have found their state.
  std::vector<std::string> warnings;
  std::vector<Output> outputs;
  std::vector<size_t> matched;  // Buffers that were as expected in every run.
};

// For people. Empty if nothing ran.
std::string Describe(const RunReport& report);

std::string ToJson(const RunReport& report, const absl::Status& outcome);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_REPORT_H_
