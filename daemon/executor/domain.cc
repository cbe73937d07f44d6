#include "daemon/executor/domain.h"

#include <algorithm>
#include <csignal>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

using State = Job::State;
using Type = core::Decision::Type;

// For wrapping a job's buffers, at about 100 ms a gigabyte.
constexpr absl::Duration kClaimTimeout = absl::Seconds(60);
constexpr absl::Duration kClaimPoll = absl::Milliseconds(10);
constexpr int kMaxRestarts = 3;
// How long jobs for the latest context may pass others, to save switches.
constexpr absl::Duration kSlice = absl::Milliseconds(5);
// Each costs the worker a thread.
constexpr size_t kMaxRings = 512;

// How a job ends whose worker died before it started, unless it may try again.
// A `suspect` is one that the worker was busy with.
std::optional<JobEnd> AfterDeath(Job& job, Exit exit, bool suspect) {
  if (!suspect) return std::nullopt;
  if (exit.signal == SIGSEGV || exit.signal == SIGABRT ||
      exit.signal == SIGBUS || exit.signal == SIGFPE || exit.signal == SIGILL) {
    return Rejected(absl::InvalidArgumentError(absl::StrCat(
        "XRT crashed on this design or its instructions (the worker ",
        exit.Describe(), "); nothing ran; build them again")));
  }
  if (++job.restarts <= kMaxRestarts) return std::nullopt;
  return Sick(absl::StrCat(
      "the NPU seems sick: ", job.restarts,
      " workers in a row died before the job started, and the last ",
      exit.Describe(), "; see npud's log"));
}

// A leg that needs a context which has gone. A chain does not begin with one.
const Leg* LegWithoutContext(const Job& job) {
  const Leg& present = job.leg();
  if (present.only_in && present.only_in != job.lease.slot) return &present;
  if (job.begun()) return nullptr;
  for (const Leg& leg : std::span(job.legs).subspan(1)) {
    if (leg.only_in && leg.only_in != leg.domain->Find(leg.key)) return &leg;
  }
  return nullptr;
}

}  // namespace

Domain::Domain(const ExecutorEnvironment& environment, Owner owner,
               std::function<void()> on_empty)
    : environment_(environment),
      arbiter_(environment.arbiter),
      on_empty_(std::move(on_empty)),
      holder_(arbiter_, std::move(owner),
              [this](const core::Decision& decision) { OnDecision(decision); }),
      host_(environment.loop, arbiter_, environment.pool, holder_, *this) {
  holder_.set_process(0);
}

void Domain::Start(const std::shared_ptr<Job>& job) {
  jobs_[job->id()] = job;
  job->created.reset();
  job->load_time = {};
  for (auto spare = spares_.begin(); spare != spares_.end(); ++spare) {
    if (!spare->lease.revoked && !job->request.more_follows &&
        spare->tenant == job->request.tenant &&
        spare->lease.slot == Find(job->request.key)) {
      job->lease = spare->lease;
      spares_.erase(spare);
      return MakeReady(*job);
    }
  }
  Wait(*job);
}

bool Domain::Recall(Job& job) {
  if (job.state == State::kSent || job.state == State::kRunning) return false;
  DiscardIfSingleUse(job);
  DropLease(job);
  job.state = State::kQueued;
  retried_.erase(job.id());
  yielding_.erase(job.id());
  jobs_.erase(job.id());
  AdvanceSoon();
  return true;
}

void Domain::Abandon(Job& job) {
  job.on_end = nullptr;
  sent_->run.Abandon([this] { OnExpendable(); });
}

void Domain::Evict(const std::string& key, std::function<void(bool)> done) {
  const std::optional<core::SlotId> slot = Find(key);
  if (!slot) return done(false);
  holder_.Discard(*slot);
  host_.WhenFreed(*slot, [done = std::move(done)] { done(true); });
}

void Domain::OnDecision(const core::Decision& decision) {
  ReleaseSpares();
  switch (decision.type) {
    case Type::kCreate:
      return host_.Create(decision.slot);
    case Type::kEvict:
      // After a refusal, the core can take a slot back from a job that waits.
      for (auto& [id, job] : jobs_) {
        if (job->lease.slot == decision.slot) job->lease.slot.reset();
      }
      return host_.Evict(decision.slot);
    case Type::kTurnExpired:
      return host_.EndWorker("it did not finish creating a context");
    default:
      break;
  }
  for (const auto& [id, ring] : rings_) {
    if (ring->Holds(decision.ticket)) return ring->Close();
  }
  Job* const job =
      FindJob([&](const auto& l) { return l.ticket == decision.ticket; });
  if (job == nullptr) return;
  if (decision.type == Type::kPrepare) {
    job->created = job->lease.slot = decision.slot;
    job->beside_rings = !rings_.empty();
    host_.Prepare(decision.slot, job->leg().design);
  } else if (decision.type == Type::kLease) {
    job->lease.slot = decision.slot;
    job->lease.granted = true;
    MakeReady(*job);
  } else if (decision.type == Type::kRevoke) {
    // The job still runs, so that every lease gets something done.
    job->lease.revoked = true;
  } else {
    End(*job, Denied(decision.denial, *job, arbiter_));
  }
}

void Domain::OnLoadFailed(core::SlotId slot, const absl::Status& cause) {
  const std::string message(cause.message());
  // Whether the device or the job is at fault, a probe will tell.
  if (wire::BlamesDevice(cause)) arbiter_.watcher().OnSuspicion(message);
  Job* const job = FindJob([=](const auto& l) { return l.slot == slot; });
  if (job == nullptr) return;
  if (!wire::BlamesDevice(cause)) return RejectOrRetry(*job, cause);
  ++job->restarts <= kMaxRestarts ? Wait(*job) : End(*job, Sick(message));
}

void Domain::OnLoadTime(core::SlotId slot, absl::Duration time) {
  if (Job* job = FindJob([=](const auto& l) { return l.slot == slot; }))
    job->load_time += time;
}

void Domain::OnRunMessage(const wire::FromWorker& untrusted) {
  if (untrusted.has_ring_ended()) return OnRingEnded(untrusted.ring_ended());
  if (sent_ == nullptr || sent_->job.id() != untrusted.finished().job())
    return host_.EndWorker("it reported on a run that it does not have");
  OnFinished(untrusted.finished());
}

void Domain::OnFinished(const wire::Finished& untrusted) {
  NoteClaim();
  Job& job = sent_->job;
  const absl::Status error = untrusted.has_error()
                                 ? wire::FromProto(untrusted.error())
                                 : absl::OkStatus();
  if (!sent_->run.Accept(untrusted)) {
    job.state = State::kRunning;
  } else if (untrusted.not_started() > 0 || wire::BlamesDevice(error)) {
    // The driver would not take it. It tries again once the worker is dead.
    if (untrusted.not_started() > 0) {
      job.state = State::kSent;
      sent_->claim = nullptr;
    }
    arbiter_.watcher().OnSuspicion(error.ok() ? untrusted.detail()
                                              : std::string(error.message()));
    host_.EndWorker("its device is gone");
  } else if (job.state == State::kSent &&
             (untrusted.handed_back() || !error.ok())) {
    sent_ = nullptr;
    if (job.end_if_unstarted) return End(job, *job.end_if_unstarted);
    if (!error.ok()) return RejectOrRetry(job, error);
    job.lease.revoked || Find(job.request.key) != job.lease.slot
        ? Wait(job)
        : MakeReady(job);
    AdvanceSoon();
  } else {
    if (untrusted.outsider()) arbiter_.watcher().OnOutsider();
    Conclude(untrusted);
  }
}

void Domain::OnRingEnded(const wire::RingEnded& untrusted) {
  const auto found = rings_.find(untrusted.ring());
  if (found == rings_.end())
    return host_.EndWorker("it reported on a ring that it does not have");
  OpenRing& ring = *found->second;
  if (!ring.run().Accept(untrusted.failure())) return ring.Close();
  const core::SlotId slot{untrusted.slot()};
  if (untrusted.has_failure() && ring.Has(slot)) Discard(slot);
  EndRing(found, untrusted);
}

void Domain::OnWorkerDied(Exit exit,
                          const std::vector<core::SlotId>& suspects) {
  for (const auto& [id, ring] : rings_) {
    ring->Close();
    ring->run().OnWorkerDied(exit);
  }
  if (sent_ != nullptr) NoteClaim();
  // A copy, because a job that ends starts its client's next.
  for (const auto& [id, job] : decltype(jobs_)(jobs_)) {
    if (job->state == State::kRunning) {
      job->lease.granted = false;
      sent_->timeout = {};
      sent_->run.OnWorkerDied(exit);
    } else if (job->lease.slot) {
      const bool sent = job->state == State::kSent;
      if (sent) sent_ = nullptr;
      const auto end =
          job->end_if_unstarted
              ? job->end_if_unstarted
              : AfterDeath(
                    *job, exit,
                    sent || std::ranges::count(suspects, *job->lease.slot) > 0);
      end ? End(*job, *end) : Wait(*job);
    }
  }
}

void Domain::OnRunsEnded() {
  while (!rings_.empty()) {
    wire::RingEnded ended;
    *ended.mutable_failure() = *rings_.begin()->second->run().verdict();
    EndRing(rings_.begin(), ended);
  }
  if (sent_ != nullptr) Conclude(*sent_->run.verdict());
  AdvanceSoon();
}

void Domain::AdvanceSoon() {
  advance_ = environment_.loop.Soon([this] { Advance(); });
}

void Domain::Advance() {
  ReleaseSpares();
  for (const JobId id : std::exchange(yielding_, {})) Wait(*jobs_.at(id));
  has_expendable_ = has_expendable_ && EndExpendableRuns();
  while (sent_ == nullptr && !ready_.empty() && !has_expendable_ &&
         !host_.dying()) {
    Job& job = TakeReady();
    if (const Leg* leg = LegWithoutContext(job)) {
      End(job, ContextGone(*leg));
    } else if (!job.begun() && job.may_start && !job.may_start()) {
      End(job, Cancelled(absl::CancelledError("its client has withdrawn it")));
    } else {
      Send(job);
    }
  }
  if (empty()) on_empty_();
}

void Domain::ReleaseSpares() {
  for (const Spare& spare : std::exchange(spares_, {}))
    holder_.Release(spare.lease.ticket);
}

void Domain::NoteClaim() {
  if (sent_->claim != nullptr && sent_->claim->IsTaken(sent_->job.id()))
    sent_->job.state = State::kRunning;
}

// Most jobs have ended before the first look.
void Domain::WatchSent() {
  EventLoop& loop = environment_.loop;
  NoteClaim();
  const Job& job = sent_->job;
  if (job.state == State::kRunning) {
    const absl::Duration used =
        absl::Nanoseconds(job.so_far.result.timing().npu_ns());
    sent_->timeout =
        loop.After(job.run_timeout - used, [this] { sent_->run.TimeOut(); });
  } else if (loop.Now() >= sent_->at + kClaimTimeout) {
    host_.EndWorker("it is silent");
  } else {
    sent_->timeout = loop.After(
        std::min(kClaimPoll, std::max(job.run_timeout / 8, kClaimPoll / 10)),
        [this] { WatchSent(); });
  }
}

void Domain::OnExpendable() {
  has_expendable_ = true;
  AdvanceSoon();
}

// The worker's death would take live clients' runs along, so those end first.
bool Domain::EndExpendableRuns() {
  std::vector<const ActiveRun*> runs;
  if (sent_ != nullptr) runs.push_back(&sent_->run);
  for (const auto& [id, ring] : rings_) runs.push_back(&ring->run());
  if (std::ranges::none_of(runs, &ActiveRun::expendable)) return false;
  for (const auto& [id, ring] : rings_) ring->Close();
  if (!host_.dying() && std::ranges::all_of(runs, &ActiveRun::abandoned))
    host_.EndWorker("the client of its run has gone");
  return true;
}

Job& Domain::TakeReady() {
  const auto slot_of = [](const Job* job) { return *job->lease.slot; };
  const absl::Time now = environment_.loop.Now();
  auto chosen = now < favoured_until_
                    ? std::ranges::find(ready_, favoured_, slot_of)
                    : ready_.end();
  if (chosen == ready_.end()) {
    chosen = ready_.begin();
    favoured_ = slot_of(*chosen);
    favoured_until_ = now + kSlice;
  }
  Job& job = **chosen;
  ready_.erase(chosen);
  return job;
}

// For a new context the core may have to evict one, and chooses well only if it
// knows which of this client's are idle.
bool Domain::CloseRingsFor(const Job& job) {
  const bool all = retried_.contains(job.id());
  if (!all && (rings_.empty() || Find(job.request.key))) return false;
  bool any = false;
  for (const auto& [id, ring] : rings_) {
    if (!all && ring->owner() != job.request.origin.owner.get()) continue;
    ring->Close();
    any = true;
  }
  return any;
}

void Domain::Wait(Job& job) {
  DropLease(job);
  if (CloseRingsFor(job)) {
    job.state = State::kYielding;
    yielding_.insert(job.id());
    return;
  }
  // So that the core hears of its client's runs in their order.
  for (const auto& [id, ring] : rings_) {
    if (ring->owner() == job.request.origin.owner.get()) ring->NoteUses();
  }
  job.state = State::kWaiting;
  job.lease.ticket = holder_.Request(job.request);
}

void Domain::MakeReady(Job& job) {
  job.state = State::kReady;
  ready_.push_back(&job);
  AdvanceSoon();
}

void Domain::Send(Job& job) {
  Leg& leg = job.leg();
  job.state = State::kSent;
  job.beside_rings = !rings_.empty();
  sent_.reset(new Sent{
      job, environment_.loop.Now(),
      ActiveRun(environment_, host_, job.run_timeout),
      TileState::Use(arbiter_.tiles(), *job.lease.slot, leg.configuration,
                     job.request.origin.owner.get()),
      host_.worker()->claim()});
  host_.worker()->claim()->Offer(job.id());
  WatchSent();
  for (const auto& blob : leg.blobs) host_.worker()->Attach(*blob);
  leg.run.set_slot(static_cast<uint64_t>(*job.lease.slot));
  wire::ToWorker command;
  wire::Run& run = *command.mutable_run() = leg.run;
  run.set_job(job.id());
  if (sent_->tiles.began_calmly())
    run.set_known_contexts(LiveContexts(arbiter_));
  host_.worker()->Send(command, nullptr);
}

// Rings keep what their routes need, such as the device's heap. So that they
// change no outcome, only a refusal without them stands.
void Domain::RejectOrRetry(Job& job, const absl::Status& cause) {
  if (!job.beside_rings) return End(job, Rejected(cause));
  retried_.insert(job.id());
  Wait(job);
  AdvanceSoon();
}

void Domain::Conclude(const wire::Finished& untrusted) {
  std::unique_ptr<Sent> sent = std::move(sent_);
  Job& job = sent->job;
  JobEnd end = sent->run.Judge(untrusted,
                               job.created == job.lease.slot ? &job : nullptr);
  end.contexts = {*job.lease.slot};
  const auto [epoch, era] = sent->tiles.Lasted();
  end.epoch = epoch;
  end.result.set_era(era);
  end.state_lost_because = arbiter_.tiles().cause();
  v1::JobResult& result = end.result;
  end.outcome == Outcome::kCompleted ? AddRoute(job, end)
                                     : Discard(*job.lease.slot);
  v1::Timing& timing = *result.mutable_timing();
  timing.set_load_ns(timing.load_ns() +
                     absl::ToInt64Nanoseconds(job.load_time));
  timing.set_queue_ns(
      absl::ToInt64Nanoseconds(sent->at - job.due - job.load_time));
  if (job.restarts > 0)
    result.add_warnings(
        "npud retried after a fault that came before this job started");
  if (untrusted.unlocked()) {
    result.add_warnings(
        "npud could not lock this job's buffers in memory, so runs may fail "
        "when memory is short; raise its memlock limit");
  }
  sent = nullptr;
  End(job, std::move(end));
}

void Domain::End(Job& job, JobEnd end) {
  if (job.state == State::kReady) std::erase(ready_, &job);
  job.state = State::kEnded;
  DiscardIfSingleUse(job);
  if (!job.lease.granted || job.request.more_follows) DropLease(job);
  if (job.lease.granted)
    spares_.push_back({std::exchange(job.lease, {}), job.request.tenant});
  retried_.erase(job.id());
  yielding_.erase(job.id());
  const std::shared_ptr<Job> kept = std::move(jobs_.extract(job.id()).mapped());
  AdvanceSoon();
  if (const auto on_end = std::exchange(job.on_end, nullptr))
    on_end(std::move(end));
}

void Domain::AddRoute(Job& job, JobEnd& end) {
  if (!job.route || job.request.more_follows || !job.route->port->on_closed ||
      !job.lease.granted || job.lease.revoked ||
      retried_.size() > retried_.count(job.id()) || host_.dying()) {
    return;
  }
  if (const OpenRing* open = job.route->port->open) {
    // It may be in another of the connection's domains.
    if (const auto ring = rings_.find(open->id()); ring != rings_.end())
      ring->second->AddRoute(job, end.result);
    return;
  }
  if (rings_.size() >= kMaxRings) return;
  auto ring = OpenRing::Open(environment_, host_, holder_, job,
                             [this] { OnExpendable(); });
  if (ring != nullptr && ring->AddRoute(job, end.result))
    rings_[job.id()] = std::move(ring);
}

void Domain::EndRing(Rings::iterator ring, const wire::RingEnded& untrusted) {
  const auto node = rings_.extract(ring);
  node.mapped()->End(untrusted);
  AdvanceSoon();
}

// For after a failed run: whether the driver restored the context is unknown.
void Domain::Discard(core::SlotId slot) {
  holder_.Discard(slot);
  for (Job* job : std::deque(ready_)) {
    if (job->lease.slot == slot) Wait(*job);
  }
}

void Domain::DiscardIfSingleUse(const Job& job) {
  if (const auto slot = job.single_use ? Find(job.request.key) : std::nullopt)
    holder_.Discard(*slot);
}

void Domain::DropLease(Job& job) {
  if (job.state == State::kReady) std::erase(ready_, &job);
  const core::TicketId ticket = std::exchange(job.lease, {}).ticket;
  if (ticket != core::TicketId{}) holder_.Release(ticket);
}

Job* Domain::FindJob(absl::FunctionRef<bool(const Job::Lease&)> matches) const {
  for (const auto& [id, job] : jobs_) {
    if (matches(job->lease)) return job.get();
  }
  return nullptr;
}

}  // namespace npud::daemon
