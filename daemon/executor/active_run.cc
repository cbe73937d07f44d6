#include "daemon/executor/active_run.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

// What a dead client held must be free again within a second.
constexpr absl::Duration kAbandonedGrace = absl::Milliseconds(500);

Outcome OutcomeOfRun(v1::RunState state) {
  switch (state) {
    case v1::RUN_STATE_COMPLETED:
      return Outcome::kCompleted;
    case v1::RUN_STATE_ABORT:
      return Outcome::kAbort;
    case v1::RUN_STATE_TIMEOUT:
      return Outcome::kTimeout;
    case v1::RUN_STATE_LOST:
      return Outcome::kLost;
    default:
      return Outcome::kError;
  }
}

// Adds all that is known of a failure's cause.
void Explain(const wire::Finished& untrusted, bool alone,
             v1::JobResult& result) {
  std::string detail = Printable(untrusted.detail(), 1024);
  if (untrusted.state() == v1::RUN_STATE_TIMEOUT && alone) {
    result.set_blame(v1::BLAME_CERTAIN);
    detail += "; this job was certainly the cause, as nothing else was running";
  } else if (untrusted.state() == v1::RUN_STATE_TIMEOUT ||
             untrusted.state() == v1::RUN_STATE_ABORT) {
    result.set_blame(v1::BLAME_POSSIBLE);
    detail +=
        "; this job was possibly a bystander: to find out, run it under "
        "`npuctl exec --exclusive`";
  }
  result.set_driver_errno(untrusted.driver_errno());
  if (untrusted.has_health()) {
    const v1::ContextHealth& health = *result.mutable_health() =
        untrusted.health();
    absl::StrAppendFormat(
        &detail,
        " (firmware health: instruction %d, context PC %#x, fatal error %d, "
        "exception %d at PC %#x, module %d)",
        health.instruction_index(), health.context_pc(),
        health.fatal_error_type(), health.exception_type(),
        health.exception_pc(), health.module());
  }
  result.set_detail(detail);
}

}  // namespace

// Two readings are equal only if nothing was granted between them.
ActiveRun::Alone ActiveRun::ReadAlone() const {
  const Arbiter& arbiter = environment_.arbiter;
  const core::Ledger& ledger = arbiter.scheduler().ledger();
  const auto gated = [](const auto& entry) {
    return entry.second.kind == core::Kind::kGated;
  };
  // A client runs one thing at a time, however many leases it has.
  const auto differ = [](const auto& a, const auto& b) {
    return a.second.client != b.second.client;
  };
  if (std::ranges::adjacent_find(ledger.leases, differ) !=
          ledger.leases.end() ||
      std::ranges::any_of(ledger.slots, gated) ||
      arbiter.watcher().OutsiderCount() > 0) {
    return std::nullopt;
  }
  return arbiter.scheduler().grants();
}

void ActiveRun::TimeOut() {
  if (verdict_) return;
  overran_ = true;
  wire::Finished verdict;
  verdict.set_state(v1::RUN_STATE_TIMEOUT);
  verdict.set_detail("the run passed its timeout of " +
                     absl::FormatDuration(timeout_));
  verdict.mutable_timing()->set_npu_ns(absl::ToInt64Nanoseconds(timeout_));
  EndWithWorker(std::move(verdict));
}

bool ActiveRun::Accept(const wire::Finished& untrusted) {
  if (untrusted.stuck()) {
    if (!verdict_) EndWithWorker(untrusted);
    environment_.arbiter.watcher().OnSuspicion(untrusted.detail());
  }
  return !verdict_;
}

void ActiveRun::EndWithWorker(wire::Finished verdict) {
  verdict_ = std::move(verdict);
  host_.EndWorker(Printable(verdict_->detail()));
}

void ActiveRun::OnWorkerDied(Exit exit) {
  if (verdict_) return;
  verdict_.emplace().set_state(v1::RUN_STATE_LOST);
  verdict_->set_detail(absl::StrCat("the worker ", exit.Describe(),
                                    " while the job may have been running"));
}

void ActiveRun::Abandon(std::function<void()> on_expendable) {
  if (std::exchange(abandoned_, true)) return;
  grace_ = environment_.loop.After(
      kAbandonedGrace, [this, on_expendable = std::move(on_expendable)] {
        expendable_ = true;
        on_expendable();
      });
}

JobEnd ActiveRun::Judge(const wire::Finished& untrusted,
                        const Job* created_for) const {
  using Evidence = Arbiter::RunEvidence;
  Arbiter::Watcher& watcher = environment_.arbiter.watcher();
  JobEnd end = {.outcome = OutcomeOfRun(untrusted.state())};
  v1::JobResult& result = end.result;
  result.set_state(untrusted.state());
  result.set_context(created_for ? v1::CONTEXT_USE_CREATED
                                 : v1::CONTEXT_USE_REUSED);
  *result.mutable_timing() = untrusted.timing();
  if (end.outcome == Outcome::kCompleted) {
    watcher.OnEvidence(Evidence::kWorks, 0, "");
    return end;
  }
  Explain(untrusted, began_ && began_ == ReadAlone(), result);
  const bool timed_out = end.outcome == Outcome::kTimeout;
  if (overran_) return end;
  if (timed_out && result.blame() == v1::BLAME_POSSIBLE) {
    watcher.OnEvidence(Evidence::kHitsBystanders, 0, "");
  } else if (created_for && (timed_out || end.outcome == Outcome::kError)) {
    const core::Request& request = created_for->request;
    watcher.OnEvidence(result.driver_errno() == EIO ? Evidence::kRefusedAfresh
                                                    : Evidence::kFailsAfresh,
                       request.origin.owner->uid,
                       request.key.substr(0, request.key.find('/')));
  }
  return end;
}

uint32_t LiveContexts(const Arbiter& arbiter) {
  return std::ranges::count_if(
      arbiter.scheduler().ledger().slots, [](const auto& entry) {
        return entry.second.state >= core::Slot::State::kLive;
      });
}

}  // namespace npud::daemon
