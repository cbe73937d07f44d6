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
#include "common/base/text.h"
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
  job.queue_timeout = job.deadline() - job.submitted +
                      Timeout(untrusted.waited_ms(), absl::ZeroDuration());
  only_if_loaded_ = untrusted.only_if_loaded();
  allow_failure_ = untrusted.allow_failure();
  job.single_use = single_use_ = untrusted.fresh_context();

  StepBinder binder(buffers_, job, inputs_, outputs_);
  for (int i = 0; i < untrusted.steps().size(); ++i) {
    absl::Status status = AddStep(
        untrusted.steps(i), !untrusted.skip_preflight(), loader, binder, job);
    if (status.ok()) continue;
    if (untrusted.steps().size() == 1) return status;
    return absl::Status(status.code(),
                        absl::StrCat("step ", i, ": ", status.message()));
  }
  if (const auto index = binder.shares_cache_line();
      index &&
      !std::exchange(handles_.front().front()->warned_of_cache_lines, true)) {
    warnings_.push_back(
        absl::StrCat("the NPU writes buffer ", *index,
                     ", which begins or ends within a cache line; a write to "
                     "the bytes beside it during a run can undo the result, so "
                     "put both its ends at multiples of 64"));
  }
  if (const auto& kernel = binder.unset_scratchpad()) {
    warnings_.push_back(absl::StrCat(
        "kernel ", Quoted(*kernel),
        " takes parameters from a scratchpad, and the job set none, so all are "
        "0; pass a scratchpad, or --param to `npuctl run`"));
  }
  // With room to spare for the ids that the domain adds.
  size_t bytes = 1024;
  for (const Leg& leg : job.legs) bytes += leg.run.ByteSizeLong() + 16;
  if (bytes > wire::kMaxPacketBytes) {
    return absl::ResourceExhaustedError(
        "the chain has too many arguments and dirty ranges; split it");
  }
  const bool pinned =
      std::ranges::count(job.legs, core::Kind::kPinned, &Leg::kind) > 0;
  if (single_use_ && (pinned || only_if_loaded_)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "fresh_context contradicts ",
        pinned ? "a pinned kernel" : "only_if_loaded", "; drop one of them"));
  }
  configuration_ = job.legs.size() == 1 ? job.legs.front().configuration
                                        : kSeveralConfigurations;
  if (untrusted.has_start_mark()) {
    NPUD_ASSIGN_OR_RETURN(job.may_start,
                          Marker(untrusted.start_mark(), buffers_));
  }
  return absl::OkStatus();
}

absl::Status JobCheck::AddStep(const v1::Step& untrusted, bool preflight,
                               KernelLoader& loader, StepBinder& binder,
                               Job& job) {
  NPUD_ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> handle,
                        KernelOf(untrusted, preflight, known_, loader));
  if (handles_.empty() || handles_.back().front()->design != handle->design ||
      handles_.back().front()->pin != handle->pin)
    AddLeg(*handle, job);
  handles_.back().push_back(handle);
  std::optional<Kernel> variant;
  if (untrusted.has_instructions()) {
    NPUD_ASSIGN_OR_RETURN(
        variant,
        loader.WithInstructions(*handle, untrusted.instructions(), preflight));
  }
  const Kernel& kernel = variant ? *variant : *handle;
  // A handle's own warnings were given when it was loaded.
  if (variant || untrusted.has_spec()) {
    warnings_.insert(warnings_.end(), kernel.warnings.begin(),
                     kernel.warnings.end());
  }
  return binder.Add(untrusted, kernel, preflight && kernel.preflight);
}

void JobCheck::AddLeg(const Kernel& kernel, Job& job) {
  const formats::Design& design = *kernel.design->design;
  Leg leg;
  leg.domain = kernel.pin ? &kernel.pin->membership->domain : &domain_;
  leg.kind = kernel.pin ? core::Kind::kPinned : core::Kind::kCached;
  leg.key = kernel.design->sha256;
  leg.columns = static_cast<int>(design.columns);
  leg.design = {kernel.design->blob,
                design.form == formats::DesignForm::kFullElf};
  if (single_use_) absl::StrAppend(&leg.key, "/", job.id());
  if (!job.legs.empty()) {
    wire::Run& before = job.legs.back().run;
    // The first leg learns only now that it is a part.
    before.set_first_step(before.first_step());
    leg.run.set_first_step(before.first_step() + before.steps().size());
  }
  job.legs.push_back(std::move(leg));
  handles_.emplace_back();
}

void JobCheck::RequireContext(Job& job) const {
  for (auto kernels = handles_.begin(); Leg& leg : job.legs) {
    Pin* const pin = kernels->front()->pin.get();
    if (pin != nullptr) pin->evicted = false;
    leg.only_in = pin != nullptr ? pin->context : std::nullopt;
    leg.needs_pin = leg.only_in.has_value();
    for (const auto& kernel : *kernels++) {
      if (!only_if_loaded_ || leg.needs_pin || !kernel->context) continue;
      // If two kernels disagree, one's context is gone. No context has the id
      // 0.
      leg.only_in = leg.only_in.value_or(*kernel->context) == kernel->context
                        ? *kernel->context
                        : core::SlotId{};
    }
  }
}

void JobCheck::NoteState(const Handles& kernels, core::SlotId context,
                         JobEnd& end) const {
  v1::JobResult& result = end.result;
  Pin* const pin = kernels.front()->pin.get();
  // A pin's kernels share their state, so one's first run follows another's.
  const auto kept = [&](const auto& kernel) {
    return end.epoch != 0 &&
           kernel->epoch.value_or(pin ? pin->epoch : 0) == end.epoch;
  };
  result.set_state_kept(handles_.size() == 1 &&
                        std::ranges::all_of(kernels, kept));
  if (pin != nullptr && pin->context && !result.state_kept()) {
    const std::string warning = LostStateWarning(end.state_lost_because);
    if (std::ranges::count(result.warnings(), warning) == 0)
      result.add_warnings(warning);
  }
  for (const auto& kernel : kernels) {
    if (end.outcome == Outcome::kCompleted)
      result.add_contexts(static_cast<uint64_t>(context));
    kernel->epoch = end.epoch;
    if (single_use_) continue;
    if (std::exchange(kernel->context, context).value_or(context) != context)
      result.set_context(v1::CONTEXT_USE_RELOADED);
  }
  if (pin == nullptr) return;
  pin->epoch = end.epoch;
  // The eviction may have come before this job got its context.
  pin->context =
      pin->evicted
          ? pin->membership->domain.Find(kernels.front()->design->sha256)
          : context;
}

absl::StatusOr<JobAnswer> JobCheck::Conclude(JobEnd end) {
  NPUD_RETURN_IF_ERROR(end.error);
  for (size_t i = 0; i < end.contexts.size(); ++i)
    NoteState(handles_[i], end.contexts[i], end);
  end.result.set_configuration(configuration_);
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
