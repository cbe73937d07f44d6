#include "client/gate/driver.h"

#include <unistd.h>

#include <cerrno>

#include "client/gate/retry.h"
#include "common/amdxdna/query.h"
#include "common/amdxdna/refusal.h"

namespace npud::gate {
namespace {

// Rides out an outsider who leaves at that moment, and the first call after a
// power resume, which can fail.
constexpr int kTries = 3;

// Bad arguments, a signal, or no room in the caller's own memory or heap. Only
// the out-of-tree driver uses ENOENT for want of slots.
bool IsOwnFault(int error, bool out_of_tree) {
  return error == EFAULT || error == EINTR || error == ENOMEM ||
         error == EPERM || error == EACCES || error == EAGAIN ||
         (!out_of_tree && error == ENOENT);
}

}  // namespace

Driver::Fit Driver::Measure(const amdxdna::CreateHwctx& request) const {
  if (request.ext != 0 || request.ext_flags != 0) return {.error = EINVAL};
  const auto shape = amdxdna::QueryArrayShape(IoctlWithRetries, fd_);
  if (!shape.ok() || shape.value.core_rows == 0) return {};
  Fit fit = {.columns = request.num_tiles / shape.value.core_rows,
             .array_columns = shape.value.columns};
  if (fit.columns == 0) fit.error = EINVAL;
  if (fit.columns > fit.array_columns) {
    fit.error = IsOutOfTree() ? ENOSPC : EINVAL;
  }
  return fit;
}

Attempt Driver::Create(Argument<amdxdna::CreateHwctx>& arguments,
                       uint32_t limit, size_t own) const {
  for (int i = 1;; ++i) {
    const int error = arguments.Send(fd_);
    if (error == 0) return {};
    const Attempt attempt = Explain(error, limit, own);
    const bool doubtful = attempt.result == Attempt::Result::kUnexplained ||

                          attempt.lost_slots > 0 ||
                          (attempt.result == Attempt::Result::kOwnFault &&
                           attempt.error == ENOSPC);
    if (!doubtful || i == kTries) return attempt;
  }
}

Attempt Driver::Explain(int error, uint32_t limit, size_t own) const {
  using enum Attempt::Result;
  const bool out_of_tree = IsOutOfTree();
  if (IsOwnFault(error, out_of_tree)) return {kOwnFault, error};
  const auto [refusal, count] =
      amdxdna::ExplainRefusal(*next_ioctl, fd_, error, limit, out_of_tree);
  switch (refusal) {
    case amdxdna::Refusal::kFull:
      return {kFull, error};
    case amdxdna::Refusal::kLostSlots:
      return {kFull, error, static_cast<int>(limit - count)};
    case amdxdna::Refusal::kColumns:
      return {count > own ? kColumns : kOwnColumns, error};
    default:
      // With room on the device, that is the process's heap.
      return {error == ENOSPC ? kOwnFault : kUnexplained, error};
  }
}

int Driver::FullError() { return IsOutOfTree() ? ENOENT : EINVAL; }

bool Driver::IsOutOfTree() {
  return access("/sys/module/amdxdna/parameters/context_limit", F_OK) == 0;
}

}  // namespace npud::gate
