#include "daemon/session/job_check.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/lost_state.h"
#include "common/base/status_macros.h"
#include "common/loop/event_loop.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

absl::Duration Timeout(uint64_t milliseconds, absl::Duration fallback) {
  constexpr uint64_t kYear = uint64_t{365} * 24 * 3600 * 1000;
  return milliseconds == 0 ? fallback
                           : absl::Milliseconds(std::min(milliseconds, kYear));
}

absl::Status CheckShape(const v1::Job& job) {
  if (job.steps().empty() || job.steps().size() > static_cast<int>(kMaxSteps)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the job has ", job.steps().size(), " steps; send 1 to ", kMaxSteps));
  }
  if (job.priority() < -kMaxPriority || job.priority() > kMaxPriority) {
    return absl::InvalidArgumentError(
        absl::StrCat("priority ", job.priority(), " is out of range; use ",
                     -kMaxPriority, " to ", kMaxPriority));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::function<bool()>> Marker(const v1::StartMark& untrusted,
                                             const Buffers& buffers) {
  const std::shared_ptr<Blob> blob = buffers.Find(untrusted.buffer());
  if (blob == nullptr ||
      std::max(untrusted.offset(), untrusted.bar_offset()) >= blob->size()) {
    return absl::InvalidArgumentError(
        "the start mark must be a byte of a buffer that this connection "
        "attached");
  }
  return [blob, mark = untrusted] {
    const int fd = blob->fd()->get();
    std::ignore = pwrite(fd, "\1", 1, static_cast<off_t>(mark.offset()));
    char barred = 0;
    if (mark.has_bar_offset())
      std::ignore =
          pread(fd, &barred, 1, static_cast<off_t>(mark.bar_offset()));
    return barred == 0;
  };
}

absl::StatusOr<std::shared_ptr<Kernel>> KernelOf(const v1::Step& step,
                                                 bool preflight,
                                                 const Kernels& kernels,
                                                 KernelLoader& loader) {
  if (!step.has_spec()) {
    const auto it = kernels.find(step.kernel());
    if (it != kernels.end()) return it->second;
    return absl::NotFoundError(
        absl::StrCat("this connection has no kernel ", step.kernel(),
                     "; name one that it loaded, or give a spec"));
  }
  if (step.spec().pinned()) {
    return absl::InvalidArgumentError(
        "a kernel for one job cannot be pinned; load it first");
  }
  NPUD_ASSIGN_OR_RETURN(Kernel kernel, loader.Load(step.spec(), preflight));
  return std::make_shared<Kernel>(std::move(kernel));
}

}  // namespace

absl::Status JobCheck::Check(const v1::Job& untrusted, KernelLoader& loader,
                             const Limits& limits, Job& job) {
  NPUD_RETURN_IF_ERROR(CheckShape(untrusted));
  job.run_timeout = Timeout(untrusted.run_timeout_ms(), limits.run_timeout);
  job.request.priority = untrusted.priority();
  job.request.deadline = job.submitted + Timeout(untrusted.queue_timeout_ms(),
                                                 limits.queue_timeout);
  only_if_loaded_ = untrusted.only_if_loaded();
  allow_failure_ = untrusted.allow_failure();

  StepBinder binder(buffers_, job, inputs_, outputs_);
  for (int i = 0; i < untrusted.steps().size(); ++i) {
    absl::Status status = AddStep(untrusted.steps(i),
                                  !untrusted.skip_preflight(), loader, binder);
    if (status.ok()) continue;
    if (untrusted.steps().size() == 1) return status;
    return absl::Status(status.code(),
                        absl::StrCat("step ", i, ": ", status.message()));
  }
  if (const auto index = binder.shares_cache_line();
      index && !std::exchange(kernels_.front()->warned_of_cache_lines, true)) {
    warnings_.push_back(
        absl::StrCat("the NPU writes buffer ", *index,
                     ", which begins or ends within a cache line; a write to "
                     "the bytes beside it during a run can undo the result, so "
                     "put both its ends at multiples of 64"));
  }
  // With room to spare for the ids that the domain adds.
  if (job.run.ByteSizeLong() > wire::kMaxPacketBytes - 64) {
    return absl::ResourceExhaustedError(
        "the chain has too many arguments and dirty ranges; split it");
  }
  NPUD_RETURN_IF_ERROR(ChooseContext(untrusted, job));
  if (untrusted.has_start_mark()) {
    NPUD_ASSIGN_OR_RETURN(job.may_start,
                          Marker(untrusted.start_mark(), buffers_));
  }
  return absl::OkStatus();
}

absl::Status JobCheck::AddStep(const v1::Step& untrusted, bool preflight,
                               KernelLoader& loader, StepBinder& binder) {
  NPUD_ASSIGN_OR_RETURN(kernels_.emplace_back(),
                        KernelOf(untrusted, preflight, known_, loader));
  std::optional<Kernel> variant;
  if (untrusted.has_instructions()) {
    NPUD_ASSIGN_OR_RETURN(
        variant, loader.WithInstructions(*kernels_.back(),
                                         untrusted.instructions(), preflight));
  }
  const Kernel& kernel = variant ? *variant : *kernels_.back();
  // A handle's own warnings were given when it was loaded.
  if (variant || untrusted.has_spec()) {
    warnings_.insert(warnings_.end(), kernel.warnings.begin(),
                     kernel.warnings.end());
  }
  return binder.Add(untrusted, kernel, preflight && kernel.preflight);
}

absl::Status JobCheck::ChooseContext(const v1::Job& untrusted, Job& job) {
  const Kernel& first = *kernels_.front();
  for (const auto& kernel : kernels_) {
    if (kernel->design == first.design && kernel->pin == first.pin) continue;
    return absl::UnimplementedError(
        "a chain over several contexts is not supported: its kernels must have "
        "one design and be all pinned or all not; submit separate jobs, which "
        "run in order");
  }
  if (untrusted.fresh_context() && (first.pin || only_if_loaded_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("fresh_context contradicts ",
                     first.pin ? "a pinned kernel" : "only_if_loaded",
                     "; drop one of them"));
  }
  const formats::Design& design = *first.design->design;
  job.design = {first.design->blob,
                design.form == formats::DesignForm::kFullElf};
  job.single_use = single_use_ = untrusted.fresh_context();
  job.request.columns = static_cast<int>(design.columns);
  job.request.kind = first.pin ? core::Kind::kPinned : core::Kind::kCached;
  job.request.key = first.design->sha256;
  if (single_use_) absl::StrAppend(&job.request.key, "/", job.id());
  return absl::OkStatus();
}

void JobCheck::RequireContext(Job& job) const {
  if (pin() != nullptr) pin()->evicted = false;
  job.only_in = pin() != nullptr ? pin()->context : std::nullopt;
  job.needs_pin = job.only_in.has_value();
  if (!only_if_loaded_ || job.only_in) return;
  for (const auto& kernel : kernels_) {
    if (!kernel->context) continue;
    // If two kernels disagree, one's context is gone. No context has the id 0.
    job.only_in = job.only_in.value_or(*kernel->context) == kernel->context
                      ? *kernel->context
                      : core::SlotId{};
  }
}

void JobCheck::NoteState(JobEnd& end) const {
  Pin* const pin = this->pin();
  // A pin's kernels share their state, so one's first run follows another's.
  const auto kept = [&](const auto& kernel) {
    return end.epoch != 0 &&
           kernel->epoch.value_or(pin ? pin->epoch : 0) == end.epoch;
  };
  end.result.set_state_kept(std::ranges::all_of(kernels_, kept));
  if (pin != nullptr && pin->context && !end.result.state_kept())
    end.result.add_warnings(LostStateWarning(end.state_lost_because));
  for (const auto& kernel : kernels_) {
    kernel->epoch = end.epoch;
    if (single_use_) continue;
    if (std::exchange(kernel->context, end.context).value_or(end.context) !=
        end.context)
      end.result.set_context(v1::CONTEXT_USE_RELOADED);
  }
  if (pin == nullptr) return;
  pin->epoch = end.epoch;
  // The eviction may have come before this job got its context.
  pin->context =
      pin->evicted
          ? pin->membership->domain.Find(kernels_.front()->design->sha256)
          : end.context;
}

absl::StatusOr<JobAnswer> JobCheck::Conclude(JobEnd end) {
  NPUD_RETURN_IF_ERROR(end.error);
  NoteState(end);
  if (end.outcome != Outcome::kCompleted && !allow_failure_) {
    return absl::AbortedError(absl::StrCat(
        "the job ended in state ",
        absl::StripPrefix(v1::RunState_Name(end.result.state()), "RUN_STATE_"),
        ": ", end.result.detail()));
  }
  for (const std::string& warning : warnings_) end.result.add_warnings(warning);
  return JobAnswer{std::move(end.result), std::move(outputs_)};
}

}  // namespace npud::daemon
