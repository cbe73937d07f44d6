#include "client/cpp/pending_job.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/os/shared_memory.h"

namespace npud::client {

StepViews ViewsOf(absl::Span<const Step> steps) {
  StepViews views;
  for (const Step& step : steps)
    views.push_back({&step.kernel, step.arguments});
  return views;
}

Future FailedFuture(absl::Status error) {
  auto job = std::make_shared<PendingJob>();
  job->outcome = std::move(error);
  job->done = true;
  return Private::MakeFuture(std::move(job));
}

absl::Status CheckJob(const PendingJob& job, const Connection& owner) {
  if (job.options.queue_timeout.count() < 0 ||
      job.options.run_timeout.count() < 0) {
    return absl::InvalidArgumentError(
        "a timeout is negative; give a positive one, or zero for the default");
  }
  for (const StepView& step : job.steps) {
    const Handle* handle = Private::HandleOf(*step.kernel);
    if (handle == nullptr || handle->connection.get() != &owner) {
      return absl::InvalidArgumentError(
          absl::StrCat("the kernel of step ", &step - job.steps.data(),
                       " was not loaded by this client"));
    }
    for (const Argument& argument : step.arguments) {
      const Memory* memory = Private::MemoryOf(argument.buffer);
      if (memory == nullptr || memory->connection.get() == &owner) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "buffer ", &argument - step.arguments.data(),
          " belongs to another client; allocate it from the client that loaded "
          "the kernel"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckContext(const PendingJob& job, uint64_t epoch) {
  for (const StepView& step : job.steps) {
    const Handle& handle = *Private::HandleOf(*step.kernel);
    if (handle.pin && WasLost(*handle.pin, epoch)) {
      return absl::DataLossError(
          "state lost: the pinned context was destroyed when npud restarted or "
          "the connection to it broke; "
          "evict the kernel or load it again to start afresh");
    }
    if (job.options.only_if_loaded && WasLost(handle.ran, epoch)) {
      return absl::FailedPreconditionError(
          "the kernel's context was evicted when npud restarted or the "
          "connection to it broke; run without "
          "only_if_loaded to reload it");
    }
  }
  return absl::OkStatus();
}

bool NoteContext(const PendingJob& job, uint64_t epoch) {
  if (job.options.fresh_context) return false;
  bool lost = false;
  for (const StepView& step : job.steps) {
    const Handle& handle = *Private::HandleOf(*step.kernel);
    lost |= WasLost(handle.ran, epoch);
    handle.ran = epoch;
    if (handle.pin) *handle.pin = epoch;
  }
  return lost;
}

bool IsPinned(const PendingJob& job) {
  return std::ranges::any_of(job.steps, [](const StepView& step) {
    return Private::HandleOf(*step.kernel)->options.pinned;
  });
}

bool NoteLent(PendingJob& job) {
  std::set<const Memory*> memories;
  for (const StepView& step : job.steps) {
    for (const Argument& argument : step.arguments) {
      if (const Memory* memory = Private::MemoryOf(argument.buffer))
        memories.insert(memory);
    }
  }
  // Copies, since the job's own references end with it.
  for (const Memory* memory : memories)
    job.lent.push_back(memory->memfd->Open());
  return std::ranges::all_of(job.lent, &UniqueFd::valid);
}

bool AwaitLent(const PendingJob& job, Clock::time_point deadline) {
  for (const UniqueFd& memfd : job.lent) {
    while (IsLent(memfd.get())) {
      if (Clock::now() >= deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return true;
}

absl::StatusOr<RunResult> FailureOf(const PendingJob& job, RunResult result) {
  if (!job.options.fail_on_error) return result;
  return absl::AbortedError(absl::StrCat(
      "the job ended in state ", absl::AsciiStrToUpper(ToString(result.state)),
      ": ", result.detail));
}

}  // namespace npud::client

// Here rather than in api.cc, since FailureOf needs one of them.
#include "common/base/power_modes.h"

namespace npud {

const char* ToString(RunState state) {
  switch (state) {
    case RunState::kCompleted:
      return "completed";
    case RunState::kError:
      return "error";
    case RunState::kAbort:
      return "abort";
    case RunState::kTimeout:
      return "timeout";
    case RunState::kLost:
      return "lost";
    default:
      return "unknown";
  }
}

const char* ToString(ContextUse use) {
  switch (use) {
    case ContextUse::kCreated:
      return "created";
    case ContextUse::kReused:
      return "reused";
    case ContextUse::kReloaded:
      return "reloaded";
    default:
      return "unknown";
  }
}

const char* ToString(PowerMode mode) {
  const char* name = PowerModeName(static_cast<uint32_t>(mode) - 1);
  return *name != '\0' ? name : "unknown";
}

const char* ToString(Blame blame) {
  switch (blame) {
    case Blame::kCertain:
      return "certain";
    case Blame::kPossible:
      return "possible";
    default:
      return "none";
  }
}

}  // namespace npud
