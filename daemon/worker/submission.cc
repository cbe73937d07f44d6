#include "daemon/worker/submission.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

// An interrupted wait throws once. A command that the driver dropped stays NEW,
// and makes every wait throw.
constexpr int kMaxFailedWaits = 8;

// After a timeout the driver writes it over the packet, or a chain's first one.
// It is all ones if the firmware has none.
void AddHealth(const xrt::run& run, wire::Finished& outcome) {
  const ert_packet* packet = run.get_ert_packet();
  const uint32_t version = packet->data[0];
  const bool aie2 = version == 0 || (version == 1 && packet->data[1] == 0);
  if (outcome.state() != v1::RUN_STATE_TIMEOUT || !aie2) return;
  const size_t first = version == 0 ? 1 : 2;
  const auto word = [&](size_t i) { return packet->data[first + i]; };
  v1::ContextHealth& health = *outcome.mutable_health();
  health.set_instruction_index(word(0));
  health.set_context_pc(word(1));
  health.set_fatal_error_type(word(2));
  health.set_exception_type(word(3));
  health.set_exception_pc(word(4));
  health.set_module(word(5));
}

void Describe(ert_cmd_state state, wire::Finished& outcome) {
  const auto set = [&](v1::RunState result, const std::string& detail) {
    outcome.set_state(result);
    outcome.set_detail(detail);
  };
  switch (state) {
    case ERT_CMD_STATE_COMPLETED:
      return set(v1::RUN_STATE_COMPLETED, "");
    case ERT_CMD_STATE_TIMEOUT:
      return set(v1::RUN_STATE_TIMEOUT, "the driver's watchdog ended the run");
    case ERT_CMD_STATE_ABORT:
      return set(v1::RUN_STATE_ABORT,
                 "the driver reset the context under the run");
    default:
      return set(v1::RUN_STATE_ERROR,
                 absl::StrCat("the firmware failed the run (ERT state ",
                              static_cast<int>(state),
                              "); check that the instructions were built for "
                              "this design and this NPU"));
  }
}

}  // namespace

void Submission::Set(const xrt::hw_context& context, std::vector<Run> runs) {
  Clear();
  list_ = nullptr;
  context_ = context;
  runs_ = std::move(runs);
}

void Submission::Clear() {
  if (list_) list_->reset();
  chain_ = {};
  runs_.clear();
}

void Submission::Load(size_t first) {
  if (!chain_.empty() && chain_.data() == &runs_[first]) return;
  if (list_) list_->reset();
  size_t end = first;
  for (Chain chain; end < runs_.size() && chain.Add(runs_[end]);) ++end;
  chain_ = std::span(runs_).subspan(first, end - first);
  for (const Run& run : chain_) {
    if (run.bind) run.bind();
    if (!listed()) continue;
    if (!list_)
      list_ = &lists_.try_emplace(context_.get_handle().get(), context_)
                   .first->second;
    list_->add(run.handle);
  }
}

void Submission::Release() {
  if (std::ranges::none_of(chain_,
                           [](const Run& run) { return run.bind != nullptr; }))
    return;
  // XRT lets a run be in one list at a time.
  if (list_) list_->reset();
  chain_ = {};
}

void Submission::Start() {
  progress_ = {};
  StartChain();
}

void Submission::Finish(wire::Finished& outcome) {
  for (FinishChain(outcome); outcome.state() == v1::RUN_STATE_COMPLETED &&
                             progress_.completed < runs_.size();
       FinishChain(outcome)) {
    if (const auto failure = TryXrt([&] { Load(progress_.completed); })) {
      outcome.set_state(v1::RUN_STATE_ERROR);
      return outcome.set_detail(
          Printable(std::string(SetUpError(*failure).message())));
    }
    StartChain();
  }
}

void Submission::StartChain() {
  refusal_ = TryXrt([&] {
    for (const Run& run : chain_) {
      if (run.fill_scratchpad) run.fill_scratchpad();
    }
    listed() ? list_->execute() : chain_.front().handle.start();
  });
  if (!refusal_) progress_.started += chain_.size();
}

void Submission::FinishChain(wire::Finished& outcome) {
  std::optional<XrtFailure> failure = refusal_;
  const int waits = failure ? 0 : kMaxFailedWaits;
  for (int i = 0; i < waits && !outcome.stuck(); ++i) {
    failure = TryXrt([&] { Wait(outcome); });
    if (failure) continue;
    if (outcome.state() == v1::RUN_STATE_COMPLETED)
      progress_.completed = progress_.started;
    return;
  }
  outcome.set_state(v1::RUN_STATE_ERROR);
  outcome.set_detail(Printable(absl::StrCat(
      waits == 0 ? "the driver refused the run ("
                 : "the driver dropped the run without a result, as old "
                   "drivers' watchdog does with one that hangs (",
      failure->text, "); look for amdxdna in dmesg")));
  outcome.set_driver_errno(failure->error);
  outcome.set_stuck(true);
}

void Submission::Wait(wire::Finished& outcome) {
  const xrt::run& first = chain_.front().handle;
  if (!listed()) {
    first.wait();
    Describe(first.state(), outcome);
    return AddHealth(first, outcome);
  }
  try {
    list_->wait();
    Describe(ERT_CMD_STATE_COMPLETED, outcome);
  } catch (const xrt::runlist::command_error& error) {
    if (error.get_command_state() < ERT_CMD_STATE_COMPLETED) {
      // The list now counts as idle, so another wait would report success.
      outcome.set_stuck(true);
      throw;
    }
    Describe(error.get_command_state(), outcome);
    AddHealth(first, outcome);
    const auto failed = std::ranges::find_if(chain_, [&](const Run& run) {
      return run.handle.get_handle() == error.get_run().get_handle();
    });
    // With no word from the firmware, the driver names the first run.
    if (failed != chain_.end() &&
        (outcome.state() == v1::RUN_STATE_ERROR || outcome.has_health())) {
      progress_.completed += failed - chain_.begin();
      progress_.started = progress_.completed + 1;
    }
  }
}

}  // namespace npud::worker
