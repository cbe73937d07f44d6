#include "daemon/worker/plan.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>

#include "common/base/status_macros.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

// Whether one may write memory that the other uses.
bool Conflict(const wire::Binding::Buffer& a, const wire::Binding::Buffer& b) {
  return a.blob() == b.blob() && (a.written() || b.written()) &&
         a.offset() < b.offset() + b.size() &&
         b.offset() < a.offset() + a.size();
}

// Jobs share runs, so one that has no values must not see another's.
void FillScratchpad(xrt::bo scratchpad, std::string_view values,
                    std::vector<BoundBuffer>& sources) {
  for (BoundBuffer& source : sources) source.AfterRun();
  const std::span<char> bytes(scratchpad.map<char*>(), scratchpad.size());
  std::ranges::fill(bytes, 0);
  values.copy(bytes.data(), bytes.size());
  scratchpad.sync(XCL_BO_SYNC_BO_TO_DEVICE);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> Plan::Make(wire::Run request,
                                                 Contexts& contexts,
                                                 InstructionCache& instructions,
                                                 Memory& memory) {
  std::unique_ptr<Plan> plan(new Plan(std::move(request)));
  plan->context_ = contexts.Find(plan->slot());
  if (plan->context_ == nullptr) {
    return absl::UnknownError("the context is gone");
  }
  for (const wire::Step& step : plan->request_.steps()) {
    absl::Status status;
    const auto failure =
        TryXrt([&] { status = plan->AddStep(step, instructions, memory); });
    NPUD_RETURN_IF_ERROR(failure ? SetUpError(*failure) : status);
  }
  return plan;
}

absl::Status Plan::AddStep(const wire::Step& request,
                           InstructionCache& instructions, Memory& memory) {
  std::string_view elf;
  if (request.module() != 0) {
    NPUD_ASSIGN_OR_RETURN(elf, memory.View(request.module()));
  }
  Step& step = steps_.emplace_back();
  NPUD_ASSIGN_OR_RETURN(step.loaded, context_->Kernel(request, elf));
  if (request.has_scratchpad()) step.scratchpad.emplace();
  if (const auto& given = request.scratchpad(); given.blob() != 0) {
    NPUD_ASSIGN_OR_RETURN(const auto whole, memory.View(given.blob()));
    step.scratchpad = whole.substr(given.offset(), given.size());
    step.scratchpad_memory = memory.Share(given.blob());
    for (const BoundBuffer& earlier : buffers_) {
      if (Conflict(*earlier.request, given)) step.sources.push_back(earlier);
    }
  }
  for (const wire::Binding& binding : request.bindings()) {
    Argument& argument = step.arguments.emplace_back();
    argument.index = static_cast<int>(binding.index());
    if (binding.has_scalar()) {
      argument.scalar = binding.scalar();
      continue;
    }
    // Integers and a full ELF's arguments are connected to no bank.
    const bool banked = !binding.has_address_shift() && !context_->full_elf();
    const uint32_t bank =
        banked ? step.loaded.kernel.group_id(argument.index) & 0xffff : 0;
    if (binding.has_buffer()) {
      NPUD_ASSIGN_OR_RETURN(buffers_.emplace_back(),
                            memory.Bind(binding.buffer(), bank));
      argument.bo = buffers_.back().bo;
    } else {
      const uint64_t blob = binding.instructions();
      NPUD_ASSIGN_OR_RETURN(const std::string_view words, memory.View(blob));
      NPUD_ASSIGN_OR_RETURN(argument.bo, instructions.Get(blob, words, bank));
    }
    if (binding.has_address_shift()) {
      argument.scalar = argument.bo.address() + binding.address_shift();
    }
  }
  return absl::OkStatus();
}

std::vector<Run> Plan::MakeRuns() const {
  // XRT recycles packets without clearing them, so npud binds every argument,
  // and a scalar at its full width.
  const auto bind = [](const Step& step, xrt::run run) {
    for (const Argument& argument : step.arguments) {
      if (argument.scalar) {
        run.set_arg(argument.index, uint64_t{*argument.scalar});
      } else {
        run.set_arg(argument.index, argument.bo);
      }
    }
  };
  std::vector<Run> runs;
  for (const Step& step : steps_) {
    if (const xrt::run& shared = step.loaded.only_run) {
      runs.emplace_back(shared,
                        [bind, &step] { bind(step, step.loaded.only_run); });
    } else {
      bind(step, runs.emplace_back(xrt::run(step.loaded.kernel)).handle);
    }
    if (!step.scratchpad) continue;
    runs.back().fill_scratchpad = std::bind_front(
        FillScratchpad, runs.back().handle.get_ctrl_scratchpad_bo(),
        *step.scratchpad, step.sources);
    runs.back().begins_chain = !step.sources.empty();
  }
  return runs;
}

void Plan::BeforeRun() {
  for (BoundBuffer& buffer : buffers_) buffer.BeforeRun();
}

void Plan::AfterRun() {
  for (BoundBuffer& buffer : buffers_) buffer.AfterRun();
}

bool Plan::shares_runs() const {
  return std::ranges::any_of(request_.steps(), &wire::Step::loads_pdi);
}

bool Plan::has_scratchpad() const {
  return std::ranges::any_of(request_.steps(), &wire::Step::has_scratchpad);
}

bool Plan::has_unlocked_buffers() const {
  return std::ranges::any_of(buffers_, &BoundBuffer::unlocked);
}

bool Plan::copies() const {
  return !buffers_.empty() && buffers_.front().original != nullptr;
}

bool Plan::ConflictsWith(const Plan& other) const {
  for (const BoundBuffer& mine : buffers_) {
    for (const BoundBuffer& theirs : other.buffers_) {
      if (Conflict(*mine.request, *theirs.request)) return true;
    }
  }
  return false;
}

absl::StatusOr<std::unique_ptr<Plan>> Planner::Make(const wire::Run& request) {
  const Locked lock(mutex_);
  return Plan::Make(request, contexts_, instructions_, memory_);
}

void Planner::Attach(const wire::Attach& request, int fd) {
  const Locked lock(mutex_);
  memory_.Attach(request, fd);
}

void Planner::Detach(uint64_t blob) {
  const Locked lock(mutex_);
  instructions_.Forget(blob);
  memory_.Detach(blob);
}

std::shared_ptr<const Mapping> Planner::Share(uint64_t blob) {
  const Locked lock(mutex_);
  return memory_.Share(blob);
}

}  // namespace npud::worker
