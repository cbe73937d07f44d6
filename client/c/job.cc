// The C API's jobs and futures.

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/c/boundary.h"
#include "client/c/objects.h"

struct npud_job {
  npud::Future Submit() const { return client->SubmitChain(steps, options); }

  std::shared_ptr<const npud::Client> client;
  std::vector<npud::Step> steps;
  npud::RunOptions options;
};

struct npud_future {
  npud::Future future;
};

namespace npud::c {
namespace {

using std::chrono::milliseconds;

// The C constants list the C++ enums' values in their order.
static_assert(NPUD_ACCESS_SCRATCHPAD == static_cast<int>(Access::kScratchpad));
static_assert(NPUD_STATE_LOST == static_cast<int>(RunState::kLost));
static_assert(NPUD_CONTEXT_USE_RELOADED ==
              static_cast<int>(ContextUse::kReloaded));
static_assert(NPUD_BLAME_POSSIBLE == static_cast<int>(Blame::kPossible));

// Longer waits would overflow in nanoseconds.
constexpr milliseconds kLongestWait = std::chrono::years(100);

absl::StatusOr<Argument> Convert(const npud_argument& given) {
  if (given.buffer == nullptr) return Argument();
  NPUD_RETURN_IF_ERROR(
      CheckFlags(given.flags, NPUD_ARGUMENT_ONLY_DIRTY, "npud_argument.flags"));
  if (given.access != NPUD_ACCESS_SCRATCHPAD) {
    NPUD_RETURN_IF_ERROR(CheckFlags(given.access, NPUD_ACCESS_READ_WRITE,
                                    "npud_argument.access"));
  }
  const Buffer& whole = given.buffer->buffer;
  const size_t rest = whole.size() - std::min(given.offset, whole.size());
  NPUD_ASSIGN_OR_RETURN(
      Buffer part,
      whole.SubBuffer(given.offset, given.size != 0 ? given.size : rest));
  Argument argument(std::move(part), static_cast<Access>(given.access));
  if ((given.flags & NPUD_ARGUMENT_ONLY_DIRTY) == 0) return argument;
  if (given.dirty_count != 0) {
    NPUD_RETURN_IF_ERROR(Require(given.dirty, "dirty"));
  }
  std::vector<Range>& dirty = argument.dirty.emplace();
  for (size_t i = 0; i < given.dirty_count; ++i) {
    dirty.push_back({given.dirty[i].offset, given.dirty[i].size});
  }
  return argument;
}

absl::StatusOr<Step> Convert(const npud_step& given) {
  NPUD_RETURN_IF_ERROR(Require(given.kernel, "kernel"));
  if (given.argument_count != 0) {
    NPUD_RETURN_IF_ERROR(Require(given.arguments, "arguments"));
  }
  Step step = {.kernel = given.kernel->kernel};
  for (size_t i = 0; i < given.argument_count; ++i) {
    NPUD_ASSIGN_OR_RETURN(const npud_argument read, Read(given.arguments, i));
    absl::StatusOr<Argument> argument = Convert(read);
    if (!argument.ok()) {
      return absl::Status(
          argument.status().code(),
          absl::StrCat("argument ", i, ": ", argument.status().message()));
    }
    step.arguments.push_back(*std::move(argument));
  }
  return step;
}

absl::StatusOr<RunOptions> Convert(const npud_job_options* theirs) {
  NPUD_ASSIGN_OR_RETURN(const npud_job_options given, Read(theirs));
  NPUD_RETURN_IF_ERROR(
      CheckFlags(given.flags,
                 NPUD_JOB_ALLOW_FAILURE | NPUD_JOB_ONLY_IF_LOADED |
                     NPUD_JOB_FRESH_CONTEXT | NPUD_JOB_NO_PREFLIGHT,
                 "npud_job_options.flags"));
  const auto has = [&](uint32_t flag) { return (given.flags & flag) != 0; };
  return RunOptions{.priority = given.priority,
                    .queue_timeout = milliseconds(given.queue_timeout_ms),
                    .run_timeout = milliseconds(given.run_timeout_ms),
                    .fail_on_error = !has(NPUD_JOB_ALLOW_FAILURE),
                    .only_if_loaded = has(NPUD_JOB_ONLY_IF_LOADED),
                    .fresh_context = has(NPUD_JOB_FRESH_CONTEXT),
                    .preflight = !has(NPUD_JOB_NO_PREFLIGHT)};
}

absl::Status CreateJob(const npud_step* steps, size_t count,
                       const npud_job_options* options, npud_job** out) {
  NPUD_RETURN_IF_ERROR(Require(out, "job"));
  if (count == 0) {
    return absl::InvalidArgumentError("a job needs at least one step");
  }
  NPUD_RETURN_IF_ERROR(Require(steps, "steps"));
  auto job = std::make_unique<npud_job>();
  NPUD_ASSIGN_OR_RETURN(job->options, Convert(options));
  for (size_t i = 0; i < count; ++i) {
    NPUD_ASSIGN_OR_RETURN(const npud_step step, Read(steps, i));
    NPUD_ASSIGN_OR_RETURN(job->steps.emplace_back(), Convert(step));
    if (i == 0) job->client = step.kernel->client;
  }
  *out = job.release();
  return absl::OkStatus();
}

bool OutlastsWait(const Future& future, int64_t timeout_ms) {
  return timeout_ms >= 0 &&
         !future.WaitFor(std::min(milliseconds(timeout_ms), kLongestWait));
}

absl::Status Finish(const Future& future, npud_result* out) {
  NPUD_ASSIGN_OR_RETURN(RunResult result, future.Wait());
  thread_local std::string detail;
  thread_local std::string warnings;
  detail = std::move(result.detail);
  warnings = Lines(result.warnings);
  Write({.detail = detail.c_str(),
         .warnings = warnings.c_str(),
         .queue_ns = result.timing.queue.count(),
         .load_ns = result.timing.load.count(),
         .sync_ns = result.timing.sync.count(),
         .npu_ns = result.timing.npu.count(),
         .job_id = result.job_id,
         .state = static_cast<uint32_t>(result.state),
         .context_use = static_cast<uint32_t>(result.context),
         .blame = static_cast<uint32_t>(result.blame),
         .driver_errno = result.driver_errno,
         .simulated = result.simulated,
         .fast_path = result.fast_path,
         .state_kept = result.state_kept,
         .power_mode = ToString(result.power_mode)},
        out);
  return absl::OkStatus();
}

}  // namespace
}  // namespace npud::c

using npud::c::Guarded;
using npud::c::Require;

npud_code npud_job_create(const npud_step* steps, size_t step_count,
                          const npud_job_options* options, npud_job** job) {
  return Guarded(
      [&] { return npud::c::CreateJob(steps, step_count, options, job); });
}

npud_code npud_job_submit(const npud_job* job, npud_future** future) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(job, "job"));
    NPUD_RETURN_IF_ERROR(Require(future, "future"));
    *future = new npud_future{job->Submit()};
    return absl::OkStatus();
  });
}

npud_code npud_job_run(const npud_job* job, int64_t timeout_ms,
                       npud_result* result, npud_future** future) {
  bool pending = false;
  const npud_code code = Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(job, "job"));
    if (timeout_ms >= 0) NPUD_RETURN_IF_ERROR(Require(future, "future"));
    NPUD_RETURN_IF_ERROR(npud::c::CheckWritable(result));
    npud::Future run = job->Submit();
    if (!npud::c::OutlastsWait(run, timeout_ms)) {
      return npud::c::Finish(run, result);
    }
    *future = new npud_future{std::move(run)};
    pending = true;
    return absl::OkStatus();
  });
  return pending ? NPUD_PENDING : code;
}

void npud_job_free(npud_job* job) { delete job; }

npud_code npud_future_wait(const npud_future* future, int64_t timeout_ms,
                           npud_result* result) {
  bool pending = false;
  const npud_code code = Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(future, "future"));
    NPUD_RETURN_IF_ERROR(npud::c::CheckWritable(result));
    pending = npud::c::OutlastsWait(future->future, timeout_ms);
    return pending ? absl::OkStatus() : npud::c::Finish(future->future, result);
  });
  return pending ? NPUD_PENDING : code;
}

void npud_future_cancel(const npud_future* future) {
  if (future != nullptr) future->future.Cancel();
}

void npud_future_free(npud_future* future) { delete future; }
