// The flags of `npuctl run`, parsed and checked against each other.

#ifndef NPUD_TOOLS_NPUCTL_RUN_PLAN_H_
#define NPUD_TOOLS_NPUCTL_RUN_PLAN_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npud/client.h"
#include "tools/npuctl/run/dtype.h"
#include "tools/npuctl/run/run.h"

namespace npud::npuctl {

// What the flags say of one buffer. Empty means not given.
struct BufferPlan {
  std::string input;
  std::string output;
  std::string expected;
  std::optional<uint64_t> size;
  const Dtype* dtype = nullptr;
  std::optional<std::vector<uint64_t>> shape;
};

struct TracePlan {
  std::string file;
  std::optional<uint64_t> size;
  std::optional<size_t> index;
};

struct RunPlan {
  ClientOptions client;
  KernelOptions kernel;
  RunOptions run;
  std::map<size_t, BufferPlan> buffers;
  std::optional<TracePlan> trace;
  std::optional<Tolerance> tolerance;
  uint64_t repeat = 1;
};

// Touches no file. Every error is InvalidArgument and names the flag.
absl::StatusOr<RunPlan> PlanRun(const RunCommandOptions& options);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_RUN_PLAN_H_
