#include "daemon/executor/domain.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

using Type = core::Decision::Type;

// For wrapping a task's buffers, at about 100 ms a gigabyte.
constexpr absl::Duration kClaimTimeout = absl::Seconds(60);
constexpr int kMaxRestarts = 3;
// How long tasks for the latest context may pass others, to save switches.
constexpr absl::Duration kSlice = absl::Milliseconds(5);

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
              [this](const core::Decision& decision) { OnDecision(decision); }),
      host_(loop, arbiter, pool, holder_, *this),
      rings_(loop, arbiter, holder_, host_,
             [this](core::SlotId slot) { Discard(slot); }) {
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
    entry.lease.ticket = holder_.Request(request, entry.task.origin);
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

void Domain::OnDecision(const core::Decision& decision) {
  switch (decision.type) {
    case Type::kCreate:
      return host_.Create(decision.slot);
    case Type::kEvict:
      // After a refusal, the core can take a slot back from a task that waits.
      for (auto& [id, entry] : entries_) {
        if (entry.lease.slot != decision.slot) continue;
        entry.lease.slot.reset();
        entry.created_context = false;
      }
      return host_.Evict(decision.slot);
    case Type::kTurnExpired:
      return host_.EndWorker("it did not finish creating a context");
    case Type::kRevoke:
      if (rings_.Revoke(decision.ticket)) return;
      break;
    default:
      break;
  }
  const TaskId id =
      FindTask([&](const Lease& l) { return l.ticket == decision.ticket; });
  Entry& entry = entries_.at(id);
  if (decision.type == Type::kPrepare) {
    entry.lease.slot = decision.slot;
    entry.created_context = true;
    host_.Prepare(decision.slot, entry.task.design);
  } else if (decision.type == Type::kLease) {
    entry.lease.slot = decision.slot;
    entry.lease.granted = true;
    MakeReady(id);
  } else if (decision.type == Type::kRevoke) {
    // The task still runs, so that every lease gets something done.
    entry.lease.revoked = true;
  } else {
    Finish(id, DenialError(decision.denial, entry.task, arbiter_));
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
    Finish(id, DeadlineError(task.request.deadline - task.submitted));
  });
  ready_.push_back(id);
  Dispatch();
}

Domain::TaskId Domain::TakeReady() {
  const auto slot_of = [this](TaskId id) {
    return *entries_.at(id).lease.slot;
  };
  const absl::Time now = EventLoop::Now();
  auto chosen = now < favoured_until_
                    ? std::ranges::find(ready_, favoured_, slot_of)
                    : ready_.end();
  if (chosen == ready_.end()) {
    chosen = ready_.begin();
    favoured_ = slot_of(*chosen);
    favoured_until_ = now + kSlice;
  }
  const TaskId id = *chosen;
  ready_.erase(chosen);
  return id;
}

void Domain::Dispatch() {
  if (running_ || ready_.empty() || host_.dying()) return;
  const TaskId id = TakeReady();
  Entry& entry = entries_.at(id);
  if (entry.task.may_dispatch && !entry.task.may_dispatch()) {
    // Later, since this may be within the call that started the task.
    entry.timer = loop_.Soon([this, id] {
      Finish(id, absl::CancelledError("its client has taken it back"));
    });
    return Dispatch();
  }
  running_ = {
      .id = id,
      .sent = EventLoop::Now(),
      .solitude = Solitude(arbiter_),
      .tiles = std::make_unique<TileState::Use>(
          arbiter_.tiles(), *entry.lease.slot, entry.task.configuration)};
  entry.timer =
      loop_.After(kClaimTimeout, [this] { host_.EndWorker("it is silent"); });
  for (const auto& blob : entry.task.blobs) host_.worker()->Attach(*blob);
  wire::ToWorker command;
  *command.mutable_run() = entry.task.run;
  command.mutable_run()->set_job(id);
  command.mutable_run()->set_slot(static_cast<uint64_t>(*entry.lease.slot));
  if (running_->tiles->epoch() != 0)
    command.mutable_run()->set_known_contexts(LiveContexts(arbiter_));
  host_.worker()->SendRun(decision);
}

void Domain::Requeue(TaskId id) {
  Entry& entry = entries_.at(id);
  std::erase(ready_, id);
  holder_.Release(entry.lease.ticket);
  entry.timer = {};
  entry.created_context = false;
  entry.lease = {.ticket =
                     holder_.Request(entry.task.request, entry.task.origin)};
}

// The worker did not claim the task, because of what a ring is doing.
void Domain::Defer(TaskId id) {
  const Entry& entry = entries_.at(id);
  if (!entry.abandoned.ok()) return Finish(id, entry.abandoned);
  const absl::Time deadline = entry.task.request.deadline;
  if (EventLoop::Now() >= deadline) {
    return Finish(id, DeadlineError(deadline - entry.task.submitted));
  }
  entry.lease.revoked ? Requeue(id) : MakeReady(id);
  Dispatch();
}

// For after a failed run: whether the driver restored the context is unknown.
void Domain::Discard(core::SlotId slot) {
  holder_.Discard(slot);
  for (const TaskId id : std::deque(ready_)) {
    if (entries_.at(id).lease.slot == slot) Requeue(id);
  }
}

void Domain::OnRunMessage(const wire::FromWorker& untrusted) {
  if (untrusted.has_ring_ended()) return rings_.OnEnded(untrusted.ring_ended());
  const TaskId id = untrusted.has_claimed() ? untrusted.claimed()
                                            : untrusted.finished().job();
  if (!running_ || running_->id != id ||
      (running_->claimed && untrusted.has_claimed())) {
    return host_.EndWorker("it reported on a run that it does not have");
  }
  if (untrusted.has_claimed()) {
    running_->claimed = true;
    Entry& entry = entries_.at(id);
    const absl::Duration timeout = entry.task.run_timeout;
    entry.timer = loop_.After(timeout, [this, timeout] {
      running_->overran = !running_->verdict;
      EndByKilling(TimedOut(timeout));
    });
  } else if (untrusted.finished().not_started() > 0 && !running_->verdict) {
    running_->claimed = false;
    OnSuspicion(untrusted.finished().detail());
    host_.EndWorker("its device is gone");
  } else if (untrusted.finished().stuck()) {
    EndByKilling(untrusted.finished());
    OnSuspicion(untrusted.finished().detail());
  } else if (const v1::Error& error = untrusted.finished().error();
             !running_->claimed && absl::IsInternal(wire::FromProto(error))) {
    // The task queues anew once the worker is dead.
    OnSuspicion(error.message());
    host_.EndWorker("its device is gone");
  } else if (!running_->verdict) {
    if (untrusted.finished().outsider()) arbiter_.watcher().OnOutsider();
    Complete(untrusted.finished());
  }
}

// The task ends only with the worker, since until then the NPU may be writing
// to the client's buffers.
void Domain::EndByKilling(wire::Finished verdict) {
  if (running_->verdict) return;
  verdict.clear_error();
  verdict.mutable_timing()->set_npu_ns(
      absl::ToInt64Nanoseconds(EventLoop::Now() - running_->sent));
  host_.EndWorker(Printable(verdict.detail()));
  running_->verdict = std::move(verdict);
}

void Domain::Complete(const wire::Finished& untrusted) {
  Running running = *std::exchange(running_, std::nullopt);
  Entry& entry = entries_.at(running.id);
  if (untrusted.has_error()) {
    running.tiles = nullptr;
    const absl::Status cause = wire::FromProto(untrusted.error());
    return absl::IsUnavailable(cause) && !running.claimed
               ? Defer(running.id)
               : Finish(running.id, cause);
  }
  v1::JobResult result =
      Interpret(untrusted, running.solitude.Lasted(arbiter_));
  const TileState::Epoch epoch = running.tiles->epoch();
  if (entry.task.note_state)
    entry.task.note_state(epoch, arbiter_.tiles().cause(), result);
  ReportEvidence(running, result);
  if (untrusted.state() != v1::RUN_STATE_COMPLETED) {
    Discard(*entry.lease.slot);
  } else if (entry.task.ring && entry.lease.granted && !entry.lease.revoked) {
    result.set_route(rings_.AddRoute(entry.task, entry.lease.ticket,
                                     *entry.lease.slot, epoch != 0));
    if (result.route() == 1) entry.lease = {};
  }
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
  if (untrusted.unlocked()) {
    result.add_warnings(
        "npud could not lock this job's buffers in memory, so runs may fail "
        "when memory is short; raise its memlock limit");
  }
  // The next task may start from within the call.
  running.tiles = nullptr;
  Finish(running.id, std::move(result));
}

void Domain::ReportEvidence(const Running& run, const v1::JobResult& result) {
  const Entry& entry = entries_.at(run.id);
  const auto tell = [&](Arbiter::RunEvidence evidence) {
    const std::string& key = entry.task.request.key;
    arbiter_.watcher().OnEvidence(evidence, holder_.owner().uid,
                                  key.substr(0, key.find('/')));
  };
  if (result.state() == v1::RUN_STATE_COMPLETED)
    return tell(Arbiter::RunEvidence::kWorks);
  if (run.overran) return;
  if (result.state() == v1::RUN_STATE_TIMEOUT &&
      result.blame() == v1::BLAME_POSSIBLE)
    return tell(Arbiter::RunEvidence::kHitsBystanders);
  if (entry.created_context && (result.state() == v1::RUN_STATE_ERROR ||
                                result.state() == v1::RUN_STATE_TIMEOUT)) {
    tell(result.driver_errno() == EIO ? Arbiter::RunEvidence::kRefusedAfresh
                                      : Arbiter::RunEvidence::kFailsAfresh);
  }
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
    if (closed_) {
      failed.emplace_back(id, absl::UnavailableError("the connection closed"));
    } else if (!entry.abandoned.ok()) {
      failed.emplace_back(id, entry.abandoned);
    } else if (suspect && IsCrash(exit)) {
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
  wire::Finished lost;
  lost.set_state(v1::RUN_STATE_LOST);
  lost.set_detail(absl::StrCat("the worker ", exit.Describe(),
                               " while the job may have been running"));
  rings_.OnWorkerDied(lost);
  if (claimed) {
    running_->verdict = running_->verdict.value_or(lost);
    entries_.at(sent).timer = {};
  } else {
    running_.reset();
  }
  for (const auto& [id, cause] : failed) {
    if (entries_.contains(id)) Finish(id, cause);
  }
}

void Domain::OnRunsEnded() {
  rings_.OnRunsEnded();
  if (running_) Complete(wire::Finished(*running_->verdict));
  Dispatch();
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

}  // namespace npud::daemon
