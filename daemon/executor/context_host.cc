#include "daemon/executor/context_host.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

using wire::FromWorker;

// Far more than the driver's slowest call, which gives up after 5 s.
constexpr absl::Duration kAnswerTimeout = absl::Seconds(30);

uint64_t Number(core::SlotId slot) { return static_cast<uint64_t>(slot); }

}  // namespace

void ContextHost::Prepare(core::SlotId id, DesignImage design) {
  Slot& slot = slots_[id];
  slot.design = std::move(design);
  slot.asked = loop_.Now();
  if (worker_ != nullptr) return SendPrepare(id);
  if (order_ != nullptr) return;
  order_ =
      pool_.Acquire([this](auto worker) { OnDelivery(std::move(worker)); });
}

void ContextHost::OnDelivery(absl::StatusOr<std::unique_ptr<Worker>> worker) {
  order_ = nullptr;
  if (!worker.ok()) {
    while (!slots_.empty()) {
      const core::SlotId id = slots_.begin()->first;
      Free(id);
      observer_.OnLoadFailed(id, worker.status());
    }
    return;
  }
  worker_ = *std::move(worker);
  worker_->SetHandlers({[this](const auto& message) { OnMessage(message); },
                        [this](Exit exit) { OnExit(exit); }});
  holder_.set_process(worker_->pid());
  for (const auto& [id, slot] : slots_) SendPrepare(id);
}

void ContextHost::SendPrepare(core::SlotId id) {
  const DesignImage& design = slots_.at(id).design;
  wire::ToWorker command;
  wire::Prepare& prepare = *command.mutable_prepare();
  prepare.set_slot(Number(id));
  prepare.set_size(design.blob->size());
  prepare.set_full_elf(design.full_elf);
  Ask(id, command, FromWorker::kPrepared);
}

void ContextHost::Create(core::SlotId id) {
  slots_.at(id).asked = loop_.Now();
  wire::ToWorker command;
  command.set_create(Number(id));
  Ask(id, command, FromWorker::kCreated);
}

void ContextHost::Evict(core::SlotId id) {
  wire::ToWorker command;
  command.set_destroy(Number(id));
  Ask(id, command, FromWorker::kDestroyed);
}

void ContextHost::Ask(core::SlotId id, const wire::ToWorker& command,
                      FromWorker::EventCase answer) {
  Slot& slot = slots_.at(id);
  slot.awaited = answer;
  slot.timeout =
      loop_.After(kAnswerTimeout, [this] { EndWorker("it is silent"); });
  worker_->Send(command, std::exchange(slot.design, {}).blob.get());
}

void ContextHost::WhenFreed(core::SlotId id, std::function<void()> callback) {
  slots_.at(id).when_freed.push_back(std::move(callback));
}

void ContextHost::EndWorker(const std::string& reason) {
  if (worker_ == nullptr) {
    order_ = nullptr;
    while (!slots_.empty()) Free(slots_.begin()->first);
    return;
  }
  if (std::exchange(dying_, true)) return;
  worker_->claim()->Withdraw();
  // So that pins stop counting against the limit at once.
  for (const auto& [id, slot] : slots_) holder_.Discard(id);
  if (!reason.empty()) {
    spdlog::warn("killing worker {} because {}", worker_->pid(), reason);
  }
  observer_.MayBeRunning() ? worker_->Stop() : worker_->Kill();
}

void ContextHost::OnMessage(const FromWorker& untrusted) {
  if (untrusted.has_finished() || untrusted.has_ring_ended()) {
    return observer_.OnRunMessage(untrusted);
  }
  const wire::SlotOutcome& outcome =
      untrusted.has_created() ? untrusted.created() : untrusted.prepared();
  const core::SlotId id{untrusted.has_destroyed() ? untrusted.destroyed()
                                                  : outcome.slot()};
  const auto it = slots_.find(id);
  if (it == slots_.end() || it->second.awaited != untrusted.event_case() ||
      untrusted.event_case() == FromWorker::EVENT_NOT_SET) {
    return EndWorker("it sent an answer to nothing");
  }
  Slot& slot = it->second;
  slot.awaited = FromWorker::EVENT_NOT_SET;
  slot.timeout = {};
  if (untrusted.has_destroyed()) return Free(id);
  if (outcome.has_error()) {
    Free(id);
    return observer_.OnLoadFailed(id, wire::FromProto(outcome.error()));
  }
  observer_.OnLoadTime(id, loop_.Now() - slot.asked);
  if (untrusted.has_prepared()) return holder_.Prepared(id);
  if (outcome.refusal() == wire::SlotOutcome::NONE) return holder_.Created(id);
  if (outcome.refusal() == wire::SlotOutcome::DEVICE_GONE) {
    arbiter_.watcher().OnSuspicion("the device has gone from under a worker");
    return EndWorker("its device is gone");
  }
  holder_.Refused(id,
                  outcome.refusal() == wire::SlotOutcome::COLUMNS
                      ? core::Refusal::kColumns
                      : core::Refusal::kFull,
                  static_cast<int>(outcome.lost_slots()));
}

void ContextHost::OnExit(Exit exit) {
  if (!std::exchange(dying_, false)) {
    spdlog::warn("worker {} {}", worker_->pid(), exit.Describe());
  }
  const std::unique_ptr<Worker> dead = std::move(worker_);
  std::vector<core::SlotId> suspects;
  for (auto& [id, slot] : slots_) {
    if (slot.awaited != FromWorker::EVENT_NOT_SET) suspects.push_back(id);
    slot.timeout = {};
    holder_.Ending(id);
  }
  ending_slots_.merge(slots_);
  // While an earlier worker's runs are ending, this one was given none.
  if (ending_ == nullptr && observer_.MayBeRunning()) {
    ending_ = arbiter_.watcher().AwaitEnd({dead->pid(), dead->MemoryWatch()},
                                          [this] { FreeEnding(); });
  }
  observer_.OnWorkerDied(exit, suspects);
  if (ending_ == nullptr) FreeEnding();
}

void ContextHost::FreeEnding() {
  ending_ = nullptr;
  if (worker_ == nullptr) holder_.set_process(0);
  for (const auto& [id, slot] : std::exchange(ending_slots_, {}))
    Free(id, slot);
  observer_.OnRunsEnded();
}

void ContextHost::Free(core::SlotId id, const Slot& slot) {
  holder_.Freed(id);
  for (const auto& callback : slot.when_freed) callback();
  // Later than the core's next decisions, which may have a use for the worker.
  retire_ = loop_.After(absl::ZeroDuration(), [this] {
    if (!slots_.empty()) return;
    if (worker_ != nullptr) pool_.Retire(std::move(worker_));
    dying_ = false;
    if (ending_ == nullptr) holder_.set_process(0);
    observer_.OnEmpty();
  });
}

}  // namespace npud::daemon
