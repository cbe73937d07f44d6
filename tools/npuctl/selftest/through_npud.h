#ifndef NPUD_TOOLS_NPUCTL_SELFTEST_THROUGH_NPUD_H_
#define NPUD_TOOLS_NPUCTL_SELFTEST_THROUGH_NPUD_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/npuctl/selftest/workload.h"

namespace npud::selftest {

struct NpudRun {
  std::string digest;  // After the first run.
  std::optional<double> warm_us;
};

// Runs the workload as a client, once unless it may `rerun`.
absl::StatusOr<NpudRun> RunThroughNpud(const Workload& work, bool rerun);

}  // namespace npud::selftest

#endif  // NPUD_TOOLS_NPUCTL_SELFTEST_THROUGH_NPUD_H_
