#include "daemon/domain/task.h"

#include "absl/strings/str_cat.h"

namespace npud {

absl::Status QueueDeadlineError(absl::Time submitted, absl::Time deadline) {
  return absl::DeadlineExceededError(absl::StrCat(
      "the job did not start within its queue timeout of ",
      absl::FormatDuration(deadline - submitted),
      "; see who holds the NPU with `npuctl status`, or allow it longer"));
}

}  // namespace npud
