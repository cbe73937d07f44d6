// What `npuctl top` shows: plain printable lines, with no colour.

#ifndef NPUD_TOOLS_NPUCTL_STATUS_TOP_PICTURE_H_
#define NPUD_TOOLS_NPUCTL_STATUS_TOP_PICTURE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "proto/admin.pb.h"
#include "proto/status.pb.h"
#include "tools/npuctl/status/full_screen.h"

namespace npud::npuctl {

struct Snapshot {
  absl::Time time;
  v1::DaemonStatus status;
  v1::ReadEventsResponse failures;
};

// `earlier`, which may be null, gives the rate of jobs. With a `screen`, the
// tables share its rows and say how much they leave out.
std::vector<std::string> Picture(const Snapshot& now, const Snapshot* earlier,
                                 std::optional<ScreenSize> screen);

// For while npud does not answer.
std::vector<std::string> Apology(const absl::Status& cause, ScreenSize screen);

}  // namespace npud::npuctl

#endif  // NPUD_TOOLS_NPUCTL_STATUS_TOP_PICTURE_H_
