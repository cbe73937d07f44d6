#include "daemon/device/inspector.h"

#include <csignal>
#include <utility>

namespace npud::daemon {
namespace {

// Silent firmware makes one call last 5 s, and others' calls may come first.
constexpr absl::Duration kAnswerTimeout = absl::Seconds(15);

}  // namespace

void Inspector::Ask(const wire::Question& question, Answer answer) {
  question_ = question;
  answer_ = std::move(answer);
  if (worker_ != nullptr) return Send();
  order_ = pool_.Acquire([this](auto worker) {
    if (!worker.ok()) return Fail(std::string(worker.status().message()));
    worker_ = *std::move(worker);
    const auto on_message = [this](const wire::FromWorker& message) {
      EndQuestion();
      if (busy()) std::exchange(answer_, nullptr)(message.inspection());
    };
    const auto on_exit = [this](Exit exit) {
      worker_ = nullptr;
      EndQuestion();
      // Whoever killed it, that says nothing of the device.
      if (busy() && exit.signal == SIGKILL) return Ask(question_, answer_);
      Fail("the worker that inspects it " + exit.Describe());
    };
    worker_->SetHandlers({on_message, on_exit});
    Send();
  });
}

void Inspector::OnSettled() {
  if (turn_ != Turn::kAwaited || arbiter_.scheduler().creating()) return;
  turn_ = Turn::kHeld;
  Send();
}

void Inspector::EndQuestion() {
  timeout_ = {};
  if (std::exchange(turn_, Turn::kNone) != Turn::kNone)
    arbiter_.SetTurnWanted(false);
}

void Inspector::Send() {
  if (needs_turn_ && turn_ != Turn::kHeld) {
    turn_ = Turn::kAwaited;
    return arbiter_.SetTurnWanted(true);
  }
  wire::ToWorker command;
  *command.mutable_inspect() = question_;
  worker_->Send(command, nullptr);
  timeout_ = loop_.After(kAnswerTimeout, [this] {
    Fail("the driver does not answer; look for amdxdna in dmesg",
         /*hung=*/true);
  });
}

void Inspector::Fail(const std::string& failure, bool hung) {
  const Answer answer = answer_;
  Close();
  wire::Inspection result;
  result.set_failure(failure);
  result.set_hung(hung);
  if (answer) answer(result);
}

void Inspector::Close() {
  order_ = nullptr;
  answer_ = nullptr;
  EndQuestion();
  if (worker_ != nullptr) pool_.Retire(std::move(worker_));
}

}  // namespace npud::daemon
