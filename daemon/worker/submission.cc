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

// The driver writes it over the packet, or all ones if the firmware has none.
void AddHealth(const xrt::run& run, wire::Finished& outcome) {
  const ert_packet* packet = run.get_ert_packet();
  const uint32_t version = packet->data[0];
  const bool aie2 = version == 0 || (version == 1 && packet->data[1] == 0);
  if (packet->state != ERT_CMD_STATE_TIMEOUT || !aie2) return;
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

Submission::Submission(const xrt::hw_context& context,
                       std::vector<xrt::run> runs)
    : runs_(std::move(runs)) {
  if (runs_.size() == 1) return;
  list_.emplace(context);
  for (const xrt::run& run : runs_) list_->add(run);
}

void Submission::Execute(wire::Finished& outcome) {
  auto failure = TryXrt([&] { list_ ? list_->execute() : runs_[0].start(); });
  // Part of a runlist may be running even if submitting it failed.
  const int waits = failure ? 0 : kMaxFailedWaits;
  for (int i = 0; i < waits; ++i) {
    failure = TryXrt([&] { Wait(outcome); });
    if (!failure) return;
  }
  outcome.set_state(v1::RUN_STATE_ERROR);
  outcome.set_detail(
      Printable(absl::StrCat("the driver did not run the job (", failure->text,
                             "); look for amdxdna in dmesg")));
  outcome.set_driver_errno(failure->error);
  outcome.set_stuck(true);
}

void Submission::Wait(wire::Finished& outcome) {
  if (!list_) {
    runs_[0].wait();
    AddHealth(runs_[0], outcome);
    return Describe(runs_[0].state(), outcome);
  }
  try {
    list_->wait();
    Describe(ERT_CMD_STATE_COMPLETED, outcome);
  } catch (const xrt::runlist::command_error& error) {
    if (error.get_command_state() < ERT_CMD_STATE_COMPLETED) throw;
    Describe(error.get_command_state(), outcome);
    AddHealth(error.get_run(), outcome);
    const auto step = std::ranges::find_if(runs_, [&](const xrt::run& run) {
      return run.get_handle() == error.get_run().get_handle();
    });
    outcome.set_detail(
        absl::StrCat("step ", step - runs_.begin(), ": ", outcome.detail()));
  }
}

}  // namespace npud::worker
