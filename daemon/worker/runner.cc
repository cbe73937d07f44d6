#include "daemon/worker/runner.h"

#include <unistd.h>

#include <chrono>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "daemon/wire/wire.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

class Stopwatch {
 public:
  // Nanoseconds since the last lap.
  uint64_t Lap() {
    const auto previous = std::exchange(last_, Clock::now());
    return std::chrono::nanoseconds(last_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

}  // namespace

void Runner::Run(const wire::Run& request) {
  wire::FromWorker message;
  wire::Finished& outcome = *message.mutable_finished();
  outcome.set_job(request.job());
  if (const absl::Status status = Execute(request, outcome); !status.ok()) {
    *outcome.mutable_error() = wire::ToProto(status);
  }
  report_(message);
}

absl::Status Runner::Execute(const wire::Run& request,
                             wire::Finished& outcome) {
  v1::Timing& timing = *outcome.mutable_timing();
  Stopwatch stopwatch;
  Loaded loaded;
  absl::Status status;
  const auto failure = TryXrt([&] {
    status = Load(request, loaded);
    if (!status.ok()) return;
    timing.set_load_ns(stopwatch.Lap());
    for (BoundBuffer& buffer : loaded.buffers) buffer.BeforeRun();
    timing.set_sync_ns(stopwatch.Lap());
  });
  if (failure) {
    return absl::InvalidArgumentError(absl::StrCat(
        "XRT cannot set up the run (", failure->text,
        "); check that the instructions were built for this design"));
  }
  NPUD_RETURN_IF_ERROR(status);

  wire::FromWorker message;
  message.set_claimed(request.job());
  report_(message);
  stopwatch.Lap();
  loaded.submission->Execute(outcome);
  timing.set_npu_ns(stopwatch.Lap());
  if (outcome.stuck()) {
    *message.mutable_finished() = outcome;
    report_(message);
    while (true) pause();
  }

  // Also after a failure, so that a trace or a partial result can be read.
  if (const auto unsynced = TryXrt([&] {
        for (BoundBuffer& buffer : loaded.buffers) buffer.AfterRun();
      })) {
    outcome.set_state(v1::RUN_STATE_ERROR);
    outcome.set_detail(Printable("cannot read the results: " + unsynced->text));
  }
  timing.set_sync_ns(timing.sync_ns() + stopwatch.Lap());
  return absl::OkStatus();
}

absl::Status Runner::Load(const wire::Run& request, Loaded& loaded) {
  const std::shared_ptr<Context> context = contexts_.Find(request.slot());
  if (context == nullptr) return absl::UnknownError("the context is gone");
  std::vector<xrt::run> runs;
  for (const wire::Step& step : request.steps()) {
    NPUD_ASSIGN_OR_RETURN(runs.emplace_back(),
                          LoadStep(*context, step, loaded));
  }
  loaded.submission =
      std::make_unique<Submission>(context->handle(), std::move(runs));
  return absl::OkStatus();
}

absl::StatusOr<xrt::run> Runner::LoadStep(Context& context,
                                          const wire::Step& step,
                                          Loaded& loaded) {
  std::string_view elf;
  if (step.module() != 0) {
    NPUD_ASSIGN_OR_RETURN(elf, memory_.View(step.module()));
  }
  NPUD_ASSIGN_OR_RETURN(const xrt::kernel kernel,
                        context.Kernel(step.kernel(), step.module(), elf));
  xrt::run run(kernel);
  for (const wire::Binding& binding : step.bindings()) {
    const int index = static_cast<int>(binding.index());
    // XRT recycles packets without clearing them, so npud binds every argument,
    // and a scalar at its full width.
    if (binding.has_scalar()) {
      run.set_arg(index, uint64_t{binding.scalar()});
      continue;
    }
    // Integers and a full ELF's arguments are connected to no bank.
    const bool banked = !binding.has_address_shift() && !context.full_elf();
    const uint32_t bank = banked ? kernel.group_id(index) & 0xffff : 0;
    xrt::bo bo;
    if (binding.has_buffer()) {
      NPUD_ASSIGN_OR_RETURN(BoundBuffer bound,
                            memory_.Bind(binding.buffer(), bank));
      bo = loaded.buffers.emplace_back(std::move(bound)).bo;
    } else {
      const uint64_t blob = binding.instructions();
      NPUD_ASSIGN_OR_RETURN(const std::string_view words, memory_.View(blob));
      NPUD_ASSIGN_OR_RETURN(bo, instructions_.Get(blob, words, bank));
      loaded.instructions.push_back(bo);
    }
    if (binding.has_address_shift()) {
      run.set_arg(index, uint64_t{bo.address() + binding.address_shift()});
    } else {
      run.set_arg(index, bo);
    }
  }
  return run;
}

}  // namespace npud::worker
