#include "daemon/domain/domain.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "daemon/wire/wire.h"

namespace npud {
namespace {

using Type = core::Command::Type;

// For wrapping a task's buffers, at about 100 ms a gigabyte.
constexpr absl::Duration kClaimTimeout = absl::Seconds(60);
constexpr int kMaxRestarts = 3;

bool IsCrash(Exit exit) {
  return exit.signal == SIGSEGV || exit.signal == SIGABRT ||
         exit.signal == SIGBUS || exit.signal == SIGFPE ||
         exit.signal == SIGILL;
}

}  // namespace

Domain::Domain(EventLoop& loop, Arbiter& arbiter, WorkerPool& pool, Owner owner,
               std::function<void()> on_empty)
    : loop_(loop),
      arbiter_(arbiter),
      on_empty_(std::move(on_empty)),
      holder_(arbiter, std::move(owner),
              [this](const core::Command& command) { OnCommand(command); }),
      host_(loop, pool, holder_, *this) {
  holder_.set_process(0);
}

Domain::TaskId Domain::Start(Task task) {
  const TaskId id = next_id_++;
  Entry& entry = entries_[id];
  entry.task = std::move(task);
  const core::Request& request = entry.task.request;
  if (ended_ != nullptr && ended_->lease.granted && !ended_->lease.revoked &&
      ended_->task.request.tenant == request.tenant &&
      holder_.Find(request.key) == ended_->lease.slot) {
    entry.lease = std::exchange(ended_->lease, {});
    MakeReady(id);
  } else {
    entry.lease.ticket = holder_.Request(request);
  }
  return id;
}

bool Domain::Cancel(TaskId id) {
  if (running_ && running_->id == id) return false;
  entries_.at(id).task.done = nullptr;
  Finish(id, absl::CancelledError());
  return true;
}

bool Domain::HasContext(const std::string& key) const {
  return holder_.Find(key).has_value();
}

void Domain::Evict(const std::string& key, std::function<void(bool)> done) {
  const std::optional<core::SlotId> slot = holder_.Find(key);
  if (!slot) return done(false);
  holder_.Discard(*slot);
  host_.WhenFreed(*slot, [done = std::move(done)] { done(true); });
}

Domain::TaskId Domain::FindTask(
    absl::FunctionRef<bool(const Lease&)> matches) const {
  for (const auto& [id, entry] : entries_) {
    if (matches(entry.lease)) return id;
  }
  return 0;
}

void Domain::OnCommand(const core::Command& command) {
  switch (command.type) {
    case Type::kCreate:
      return host_.Create(command.slot);
    case Type::kEvict:
      return host_.Evict(command.slot);
    case Type::kTurnExpired:
      return host_.Kill("it did not finish creating a context");
    default:
      break;
  }
  const TaskId id =
      FindTask([&](const Lease& l) { return l.ticket == command.ticket; });
  Entry& entry = entries_.at(id);
  if (command.type == Type::kPrepare) {
    entry.lease.slot = command.slot;
    entry.created_context = true;
    host_.Prepare(command.slot, entry.task.design);
  } else if (command.type == Type::kLease) {
    entry.lease.slot = command.slot;
    entry.lease.granted = true;
    MakeReady(id);
  } else if (command.type == Type::kRevoke) {
    // The task still runs, so that every lease gets something done.
    entry.lease.revoked = true;
  } else {
    Finish(id, DenialError(command.denial, entry.task, arbiter_));
  }
}

void Domain::OnLoadFailed(core::SlotId slot, const absl::Status& cause) {
  const TaskId id = FindTask([=](const Lease& l) { return l.slot == slot; });
  // Whether the device or the job is at fault, a probe will tell.
  if (absl::IsInternal(cause)) OnSuspicion(std::string(cause.message()));
  if (id == 0) return;
  if (absl::IsInternal(cause) && ++entries_.at(id).restarts <= kMaxRestarts) {
    return Requeue(id);
  }
  Finish(id, cause);
}

void Domain::OnSuspicion(const std::string& symptom) {
  arbiter_.watcher().OnSuspicion(symptom);
}

void Domain::OnLoadTime(core::SlotId slot, absl::Duration time) {
  const TaskId id = FindTask([=](const Lease& l) { return l.slot == slot; });
  if (id != 0) entries_.at(id).load_time += time;
}

void Domain::MakeReady(TaskId id) {
  Entry& entry = entries_.at(id);
  const Task& task = entry.task;
  entry.timer = loop_.At(task.request.deadline, [this, id, &task] {
    Finish(id, QueueDeadlineError(task.submitted, task.request.deadline));
  });
  ready_.push_back(id);
  Dispatch();
}

void Domain::Dispatch() {
  if (running_ || ready_.empty() || host_.dying()) return;
  const TaskId id = ready_.front();
  ready_.pop_front();
  Entry& entry = entries_.at(id);
  running_ = {
      .id = id, .sent = EventLoop::Now(), .solitude = Solitude(arbiter_)};
  if (entry.task.on_dispatch) entry.task.on_dispatch();
  entry.timer =
      loop_.After(kClaimTimeout, [this] { host_.Kill("it is silent"); });
  for (const auto& blob : entry.task.blobs) host_.worker()->Attach(*blob);
  wire::ToWorker command;
  *command.mutable_run() = entry.task.run;
  command.mutable_run()->set_job(id);
  command.mutable_run()->set_slot(static_cast<uint64_t>(*entry.lease.slot));
  host_.worker()->SendRun(command);
}

void Domain::Requeue(TaskId id) {
  Entry& entry = entries_.at(id);
  std::erase(ready_, id);
  holder_.Release(entry.lease.ticket);
  entry.timer = {};
  entry.created_context = false;
  entry.lease = {.ticket = holder_.Request(entry.task.request)};
}

void Domain::OnRunMessage(const wire::FromWorker& untrusted) {
  const TaskId id = untrusted.has_claimed() ? untrusted.claimed()
                                            : untrusted.finished().job();
  if (!running_ || running_->id != id ||
      (running_->claimed && untrusted.has_claimed())) {
    return host_.Kill("it reported on a run that it does not have");
  }
  if (untrusted.has_claimed()) {
    running_->claimed = true;
    Entry& entry = entries_.at(id);
    const absl::Duration timeout = entry.task.run_timeout;
    entry.timer = loop_.After(timeout, [this, timeout] {
      EndByKilling(v1::RUN_STATE_TIMEOUT,
                   absl::StrCat("the run passed its timeout of ",
                                absl::FormatDuration(timeout)));
    });
  } else if (untrusted.finished().stuck()) {
    EndByKilling(v1::RUN_STATE_ERROR, untrusted.finished().detail());
    running_->verdict->set_driver_errno(untrusted.finished().driver_errno());
    OnSuspicion(untrusted.finished().detail());
  } else if (!running_->verdict) {
    Complete(untrusted.finished());
  }
}

// The task ends only with the worker, since until then the NPU may be writing
// to the client's buffers.
void Domain::EndByKilling(v1::RunState state, const std::string& detail) {
  wire::Finished& verdict = running_->verdict.emplace();
  verdict.set_state(state);
  verdict.set_detail(detail);
  verdict.mutable_timing()->set_npu_ns(
      absl::ToInt64Nanoseconds(EventLoop::Now() - running_->sent));
  host_.Kill(Printable(detail));
}

void Domain::Complete(const wire::Finished& untrusted) {
  const Running running = *std::exchange(running_, std::nullopt);
  const Entry& entry = entries_.at(running.id);
  if (untrusted.has_error()) {
    return Finish(running.id, wire::FromProto(untrusted.error()));
  }
  if (untrusted.state() != v1::RUN_STATE_COMPLETED) {
    // Whether the driver restored the context cannot be known.
    holder_.Discard(*entry.lease.slot);
    for (const TaskId id : std::deque(ready_)) {
      if (entries_.at(id).lease.slot == entry.lease.slot) Requeue(id);
    }
  }
  v1::JobResult result =
      Interpret(untrusted, running.solitude.Lasted(arbiter_));
  result.set_context(entry.created_context ? v1::CONTEXT_USE_CREATED
                                           : v1::CONTEXT_USE_REUSED);
  v1::Timing& timing = *result.mutable_timing() = untrusted.timing();
  timing.set_load_ns(timing.load_ns() +
                     absl::ToInt64Nanoseconds(entry.load_time));
  timing.set_queue_ns(absl::ToInt64Nanoseconds(
      running.sent - entry.task.submitted - entry.load_time));
  if (entry.restarts > 0) {
    result.add_warnings(
        "npud retried after a fault that came before this job started");
  }
  Finish(running.id, std::move(result));
}

void Domain::OnWorkerDied(Exit exit,
                          const std::vector<core::SlotId>& suspects) {
  const bool claimed = running_ && (running_->claimed || running_->verdict);
  const TaskId sent = running_ ? running_->id : 0;
  std::vector<std::pair<TaskId, absl::Status>> failed;
  // All leases are void. That is settled before any `done` can start a task.
  for (auto& [id, entry] : entries_) {
    if (!entry.lease.slot) continue;
    entry.lease.granted = false;
    std::erase(ready_, id);
    if (id == sent && claimed) continue;
    const bool suspect =
        id == sent || std::ranges::count(suspects, *entry.lease.slot) > 0;
    entry.restarts += suspect ? 1 : 0;
    if (suspect && IsCrash(exit)) {
      failed.emplace_back(
          id, absl::InvalidArgumentError(absl::StrCat(
                  "XRT crashed on this design or its instructions (the worker ",
                  exit.Describe(), "); nothing ran; build them again")));
    } else if (entry.restarts > kMaxRestarts) {
      failed.emplace_back(
          id,
          absl::InternalError(absl::StrCat(
              "the NPU seems sick: ", entry.restarts,
              " workers in a row died before the job started, and the last ",
              exit.Describe(), "; see npud's log")));
    } else {
      Requeue(id);
    }
  }
  if (claimed) {
    wire::Finished lost;
    lost.set_state(v1::RUN_STATE_LOST);
    lost.set_detail(absl::StrCat("the worker ", exit.Describe(),
                                 " while the job may have been running"));
    Complete(running_->verdict.value_or(lost));
  }
  running_.reset();
  for (const auto& [id, cause] : failed) {
    if (entries_.contains(id)) Finish(id, cause);
  }
}

void Domain::Finish(TaskId id, absl::StatusOr<v1::JobResult> result) {
  auto node = entries_.extract(id);
  Entry& entry = node.mapped();
  std::erase(ready_, id);
  if (entry.task.single_use && entry.lease.slot)
    holder_.Discard(*entry.lease.slot);
  if (entry.task.done) {
    Entry* const outer = std::exchange(ended_, &entry);
    entry.task.done(std::move(result));
    ended_ = outer;
  }
  holder_.Release(entry.lease.ticket);
  Dispatch();
  if (empty()) check_empty_ = loop_.Soon(on_empty_);
}

}  // namespace npud
