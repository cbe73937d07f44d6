#include "daemon/session/exclusivity.h"

#include <utility>

namespace npud::daemon {

Exclusivity::Exclusivity(Arbiter& arbiter, const Owner& owner,
                         core::TenantId tenant,
                         std::function<void(std::optional<JobEnd>)> on_answer,
                         std::function<void(absl::Status)> on_end)
    : arbiter_(arbiter),
      tenant_(tenant),
      on_answer_(std::move(on_answer)),
      holder_(arbiter, owner, [this](const core::Decision& decision) {
        OnDecision(decision);
      }) {
  holder_.OnEnd([this, on_end = std::move(on_end)] {
    if (ticket_) holder_.Release(*ticket_);
    on_end(absl::CancelledError("this exclusive client was " +
                                holder_.end_order()->text));
  });
}

void Exclusivity::Request() {
  if (ticket_) return;
  ticket_ = holder_.Request(
      {.tenant = tenant_, .kind = core::Kind::kReservation, .exclusive = true});
}

void Exclusivity::WithdrawUnlessGranted() {
  if (ticket_ && !granted_)
    holder_.Release(*std::exchange(ticket_, std::nullopt));
}

void Exclusivity::OnDecision(const core::Decision& decision) {
  granted_ = decision.type == core::Decision::Type::kReserved;
  if (granted_) return on_answer_(std::nullopt);
  ticket_.reset();
  if (decision.denial == core::Denial::kSick) {
    return on_answer_(
        Sick("the NPU is sick: " + arbiter_.watcher().Diagnosis()));
  }
  on_answer_(
      JobEnd{OutcomeOf(decision.denial),
             decision.denial == core::Denial::kCancelled
                 ? absl::CancelledError(
                       "this client's wait for the whole NPU was cancelled "
                       "with `npuctl cancel`; the job did not run")
                 : absl::DeadlineExceededError(
                       "this client's command holds contexts, and waits for "
                       "another that waits for it; pass --exclusive to the "
                       "outermost `npuctl exec`")});
}

}  // namespace npud::daemon
