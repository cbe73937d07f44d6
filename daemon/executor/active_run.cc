#include "daemon/executor/active_run.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

bool OnlyOneUser(const Arbiter& arbiter) {
  const core::Ledger& ledger = arbiter.scheduler().ledger();
  const auto gated = [](const auto& entry) {
    return entry.second.kind == core::Kind::kGated;
  };
  return ledger.leases.size() <= 1 &&
         std::ranges::none_of(ledger.slots, gated) &&
         arbiter.watcher().OutsiderCount() == 0;
}

}  // namespace

Solitude::Solitude(const Arbiter& arbiter)
    : alone_(OnlyOneUser(arbiter)),
      grants_(arbiter.scheduler().grants()) {}

bool Solitude::Lasted(const Arbiter& arbiter) const {
  return alone_ && OnlyOneUser(arbiter) &&
         grants_ == arbiter.scheduler().grants();
}

uint32_t LiveContexts(const Arbiter& arbiter) {
  return std::ranges::count_if(
      arbiter.scheduler().ledger().slots, [](const auto& entry) {
        return entry.second.state >= core::Slot::State::kLive;
      });
}

wire::Finished TimedOut(absl::Duration run_timeout) {
  wire::Finished outcome;
  outcome.set_state(v1::RUN_STATE_TIMEOUT);
  outcome.set_detail(absl::StrCat("the run passed its timeout of ",
                                  absl::FormatDuration(run_timeout)));
  return outcome;
}

v1::JobResult Interpret(const wire::Finished& untrusted, bool alone) {
  v1::JobResult result;
  result.set_state(untrusted.state());
  if (untrusted.state() == v1::RUN_STATE_COMPLETED) return result;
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
  return result;
}

absl::Status QueueDeadlineError(absl::Duration timeout,
                                const Arbiter& arbiter) {
  return absl::DeadlineExceededError(
      absl::StrCat("the job did not start within its queue timeout of ",
                   absl::FormatDuration(timeout),
                   arbiter.scheduler().mode() == core::Mode::kDraining
                       ? "; a drain holds it back until `npuctl resume`"
                       : "; see who holds the NPU with `npuctl status`, or "
                         "allow it longer"));
}

absl::Status DenialError(core::Denial denial, const Task& task,
                         const Arbiter& arbiter) {
  if (denial == core::Denial::kNotLoaded) return task.if_not_loaded;
  if (denial == core::Denial::kSick) {
    return absl::InternalError("the NPU is sick: " +
                               arbiter.watcher().Diagnosis());
  }
  if (denial != core::Denial::kTooManyPins) {
    return QueueDeadlineError(task.request.deadline - task.submitted, arbiter);
  }
  const int budget = arbiter.scheduler().budget();
  const int unpinned = arbiter.scheduler().policy().unpinned_slots;
  return absl::ResourceExhaustedError(absl::StrCat(
      "too many pinned contexts: all clients together may pin ",
      std::max(0, budget - unpinned), ", the budget of ", budget, " less ",
      unpinned, "; release a pinned kernel, or load this one unpinned"));
}

}  // namespace npud::daemon
