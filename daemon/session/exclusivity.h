#ifndef NPUD_DAEMON_SESSION_EXCLUSIVITY_H_
#define NPUD_DAEMON_SESSION_EXCLUSIVITY_H_

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "daemon/executor/job.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// A connection's request to have the NPU to itself. Once granted, it lasts as
// long as this object.
class Exclusivity {
 public:
  // `on_answer` gets nothing for a grant, or how the jobs that waited for it
  // end. `on_end` hears that npud has taken the NPU back for good.
  Exclusivity(Arbiter& arbiter, const Owner& owner, core::TenantId tenant,
              std::function<void(std::optional<JobEnd>)> on_answer,
              std::function<void(absl::Status)> on_end);

  // Call it for each job. It asks again only after a denial or a withdrawal.
  void Request();
  // For when no job is left, so that others need not wait for nothing.
  void WithdrawUnlessGranted();

 private:
  void OnDecision(const core::Decision& decision);

  const Arbiter& arbiter_;
  const core::TenantId tenant_;
  const std::function<void(std::optional<JobEnd>)> on_answer_;
  Holder holder_;
  std::optional<core::TicketId> ticket_;
  bool granted_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_EXCLUSIVITY_H_
