#include "daemon/session/job_check.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/lost_state.h"
#include "common/base/status_macros.h"
#include "common/os/shared_memory.h"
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

void NoteState(const std::vector<std::shared_ptr<Kernel>>& kernels,
               TileState::Epoch epoch, const char* cause,
               v1::JobResult& result) {
  Pin* const pin = kernels.front()->pin.get();
  // A pin's kernels share their state, so one's first run follows another's.
  const auto kept = [&](const auto& kernel) {
    return epoch != 0 &&
           kernel->last_run.value_or(pin ? pin->last_run : 0) == epoch;
  };
  result.set_state_kept(std::ranges::all_of(kernels, kept));
  if (pin != nullptr && pin->established && !result.state_kept()) {
    result.add_warnings(LostStateWarning(cause));
  }
  for (const auto& kernel : kernels) kernel->last_run = epoch;
  if (pin != nullptr) pin->last_run = epoch;
}

}  // namespace

absl::StatusOr<Job> Job::Create(const v1::Job& untrusted,
                                const Kernels& kernels, Buffers& buffers,
                                KernelLoader& loader, const Limits& limits) {
  NPUD_RETURN_IF_ERROR(CheckShape(untrusted));
  Job job;
  Task& task = job.task_;
  task.submitted = EventLoop::Now();
  task.run_timeout = Timeout(untrusted.run_timeout_ms(), limits.run_timeout);
  task.request.priority = untrusted.priority();
  task.request.deadline = task.submitted + Timeout(untrusted.queue_timeout_ms(),
                                                   limits.queue_timeout);
  job.only_if_loaded_ = untrusted.only_if_loaded();
  job.allow_failure_ = untrusted.allow_failure();

  StepBinder binder(buffers, task, job.outputs_);
  for (int i = 0; i < untrusted.steps().size(); ++i) {
    absl::Status status =
        job.AddStep(untrusted.steps(i), !untrusted.skip_preflight(), kernels,
                    loader, binder);
    if (status.ok()) continue;
    if (untrusted.steps().size() == 1) return status;
    return absl::Status(status.code(),
                        absl::StrCat("step ", i, ": ", status.message()));
  }
  if (const auto index = binder.shares_cache_line();
      index &&
      !std::exchange(job.kernels_.front()->warned_of_cache_lines, true)) {
    job.warnings_.push_back(
        absl::StrCat("the NPU writes buffer ", *index,
                     ", which begins or ends within a cache line; a write to "
                     "the bytes beside it during a run can undo the result, so "
                     "put both its ends at multiples of 64"));
  }
  // With room to spare for the ids that the domain adds.
  if (task.run.ByteSizeLong() > wire::kMaxPacketBytes - 64) {
    return absl::ResourceExhaustedError(
        "the chain has too many arguments and dirty ranges; split it");
  }
  NPUD_RETURN_IF_ERROR(job.ChooseContext(untrusted));
  if (untrusted.has_start_mark()) {
    NPUD_ASSIGN_OR_RETURN(task.may_dispatch,
                          Marker(untrusted.start_mark(), buffers));
  }
  return job;
}

absl::Status Job::AddStep(const v1::Step& untrusted, bool preflight,
                          const Kernels& kernels, KernelLoader& loader,
                          StepBinder& binder) {
  NPUD_ASSIGN_OR_RETURN(kernels_.emplace_back(),
                        KernelOf(untrusted, preflight, kernels, loader));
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

absl::Status Job::ChooseContext(const v1::Job& untrusted) {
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
  task_.design = {first.design->blob,
                  design.form == formats::DesignForm::kFullElf};
  task_.single_use = untrusted.fresh_context();
  task_.request.columns = static_cast<int>(design.columns);
  task_.request.kind = first.pin ? core::Kind::kPinned : core::Kind::kCached;
  task_.request.key = first.design->sha256;
  if (task_.single_use) {
    static std::atomic<uint64_t> serial = 0;
    absl::StrAppend(&task_.request.key, "/", serial++);
  }
  return absl::OkStatus();
}

bool Job::HadContext() const {
  return !task_.single_use &&
         std::ranges::any_of(kernels_, &Kernel::had_context);
}

Task Job::MakeTask() const {
  Task task = task_;
  task.note_state = std::bind_front(NoteState, kernels_);
  const std::shared_ptr<Pin>& pin = kernels_.front()->pin;
  if (pin) pin->evicted = false;
  if (pin && pin->established) {
    task.request.may_create = false;
    task.if_not_loaded = absl::DataLossError(
        "state lost: the pinned context was destroyed, by an exclusive "
        "command, a drain, a failed run, a fault of the device or its worker's "
        "death; evict the kernel or load "
        "it again to start afresh");
  } else if (only_if_loaded_ && HadContext()) {
    task.request.may_create = false;
    task.if_not_loaded = absl::FailedPreconditionError(
        "the kernel's context was evicted; run without only_if_loaded to "
        "reload it, or pin the kernel");
  }
  return task;
}

absl::StatusOr<v1::JobResult> Job::Conclude(v1::JobResult outcome) const {
  outcome.set_job(origin().job);
  if (outcome.context() == v1::CONTEXT_USE_CREATED && HadContext()) {
    outcome.set_context(v1::CONTEXT_USE_RELOADED);
  }
  for (const auto& kernel : kernels_) kernel->had_context |= !task_.single_use;
  if (const auto& pin = kernels_.front()->pin) {
    // The eviction may have come before this job got its context.
    pin->established =
        !pin->evicted || pin->membership->domain.HasContext(key());
  }
  if (outcome.state() != v1::RUN_STATE_COMPLETED && !allow_failure_) {
    return absl::AbortedError(absl::StrCat(
        "the job ended in state ",
        absl::StripPrefix(v1::RunState_Name(outcome.state()), "RUN_STATE_"),
        ": ", outcome.detail()));
  }
  for (const std::string& warning : warnings_) outcome.add_warnings(warning);
  for (const InlineOutput& output : outputs_) {
    NPUD_ASSIGN_OR_RETURN(
        const Mapping mapping,
        Mapping::Create(output.blob->fd()->get(), output.blob->size(),
                        Mapping::Access::kRead));
    v1::InlineOutput& reply = *outcome.add_outputs();
    reply.set_step(output.step);
    reply.set_index(output.index);
    reply.set_data(std::string(mapping.view()));
  }
  return outcome;
}

}  // namespace npud::daemon
