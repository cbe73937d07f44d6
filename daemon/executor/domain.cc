#include "daemon/executor/domain.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/worker/wire.h"

namespace npud::daemon {
namespace {

using State = Job::State;
using Type = core::Decision::Type;

// For wrapping a job's buffers, at about 100 ms a gigabyte.
constexpr absl::Duration kClaimTimeout = absl::Seconds(60);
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
  job->request.may_create = !job->only_in;
  for (const auto& ended : ended_) {
    if (ended->lease.granted && !ended->lease.revoked &&
        ended->request.tenant == job->request.tenant &&
        ended->lease.slot == Find(job->request.key)) {
      job->lease = std::exchange(ended->lease, {});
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
  job.created.reset();
  job.load_time = {};
  retried_.erase(job.id());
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
  ReleaseEnded();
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
  if (const auto ring = rings_.find(decision.ticket); ring != rings_.end())
    return ring->second->Close();
  Job* const job =
      FindJob([&](const auto& l) { return l.ticket == decision.ticket; });
  if (job == nullptr) return;
  if (decision.type == Type::kPrepare) {
    job->created = job->lease.slot = decision.slot;
    job->beside_rings = !rings_.empty();
    host_.Prepare(decision.slot, job->design);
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
  const bool claims = untrusted.has_claimed();
  if (sent_ == nullptr ||
      sent_->job.id() !=
          (claims ? untrusted.claimed() : untrusted.finished().job()) ||
      (claims && sent_->job.state != State::kSent)) {
    return host_.EndWorker("it reported on a run that it does not have");
  }
  if (!claims) return OnFinished(untrusted.finished());
  sent_->job.state = State::kRunning;
  sent_->timeout = environment_.loop.After(sent_->run.timeout(),
                                           [this] { sent_->run.TimeOut(); });
}

void Domain::OnFinished(const wire::Finished& untrusted) {
  Job& job = sent_->job;
  const absl::Status error = untrusted.has_error()
                                 ? wire::FromProto(untrusted.error())
                                 : absl::OkStatus();
  if (!sent_->run.Accept(untrusted)) {
    job.state = State::kRunning;
  } else if (untrusted.not_started() > 0 || wire::BlamesDevice(error)) {
    // The driver would not take it. It tries again once the worker is dead.
    if (untrusted.not_started() > 0) job.state = State::kSent;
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
  const auto found = rings_.find(core::TicketId{untrusted.ring()});
  if (found == rings_.end())
    return host_.EndWorker("it reported on a ring that it does not have");
  OpenRing& ring = *found->second;
  if (!ring.run().Accept(untrusted.failure())) return ring.Close();
  if (untrusted.has_failure()) Discard(ring.context());
  EndRing(found, untrusted.has_failure() ? &untrusted.failure() : nullptr);
}

void Domain::OnWorkerDied(Exit exit,
                          const std::vector<core::SlotId>& suspects) {
  for (const auto& [ticket, ring] : rings_) {
    ring->Close();
    ring->run().OnWorkerDied(exit);
  }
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
  while (!rings_.empty())
    EndRing(rings_.begin(), &*rings_.begin()->second->run().verdict());
  if (sent_ != nullptr) Conclude(*sent_->run.verdict());
  AdvanceSoon();
}

void Domain::AdvanceSoon() {
  advance_ = environment_.loop.Soon([this] { Advance(); });
}

void Domain::Advance() {
  ReleaseEnded();
  for (const JobId id : retried_) {
    Job& job = *jobs_.at(id);
    if (job.state == State::kRetrying && rings_.empty()) Wait(job);
  }
  has_expendable_ = has_expendable_ && EndExpendableRuns();
  while (sent_ == nullptr && !ready_.empty() && !has_expendable_ &&
         !host_.dying()) {
    Job& job = TakeReady();
    if (job.only_in && job.only_in != job.lease.slot) {
      End(job, ContextGone(job));
    } else if (job.may_start && !job.may_start()) {
      End(job, Cancelled(absl::CancelledError("its client has withdrawn it")));
    } else {
      Send(job);
    }
  }
  if (empty()) on_empty_();
}

void Domain::ReleaseEnded() {
  for (const auto& job : std::exchange(ended_, {})) DropLease(*job);
}

void Domain::OnExpendable() {
  has_expendable_ = true;
  AdvanceSoon();
}

// The worker's death would take live clients' runs along, so those end first.
bool Domain::EndExpendableRuns() {
  std::vector<const ActiveRun*> runs;
  if (sent_ != nullptr) runs.push_back(&sent_->run);
  for (const auto& [ticket, ring] : rings_) runs.push_back(&ring->run());
  if (std::ranges::none_of(runs, &ActiveRun::expendable)) return false;
  for (const auto& [ticket, ring] : rings_) ring->Close();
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

void Domain::Wait(Job& job) {
  DropLease(job);
  job.state = State::kWaiting;
  job.lease.ticket = holder_.Request(job.request);
}

void Domain::MakeReady(Job& job) {
  job.state = State::kReady;
  ready_.push_back(&job);
  AdvanceSoon();
}

void Domain::Send(Job& job) {
  EventLoop& loop = environment_.loop;
  job.state = State::kSent;
  job.beside_rings = !rings_.empty();
  sent_.reset(new Sent{
      job, loop.Now(), ActiveRun(environment_, host_, job.run_timeout),
      TileState::Use(arbiter_.tiles(), *job.lease.slot, job.configuration),
      loop.After(kClaimTimeout, [this] { host_.EndWorker("it is silent"); })});
  for (const auto& blob : job.blobs) host_.worker()->Attach(*blob);
  wire::ToWorker command;
  wire::Run& run = *command.mutable_run() = job.run;
  run.set_job(job.id());
  run.set_slot(static_cast<uint64_t>(*job.lease.slot));
  if (sent_->tiles.epoch() != 0) run.set_known_contexts(LiveContexts(arbiter_));
  host_.worker()->Send(command, nullptr);
}

// Rings keep what their routes need, such as the device's heap. So that they
// change no outcome, only a refusal without them stands.
void Domain::RejectOrRetry(Job& job, const absl::Status& cause) {
  if (!job.beside_rings) return End(job, Rejected(cause));
  DropLease(job);
  job.state = State::kRetrying;
  retried_.insert(job.id());
  for (const auto& [ticket, ring] : rings_) ring->Close();
  AdvanceSoon();
}

void Domain::Conclude(const wire::Finished& untrusted) {
  std::unique_ptr<Sent> sent = std::move(sent_);
  Job& job = sent->job;
  JobEnd end = sent->run.Judge(untrusted,
                               job.created == job.lease.slot ? &job : nullptr);
  end.context = *job.lease.slot;
  end.epoch = sent->tiles.epoch();
  end.state_lost_because = arbiter_.tiles().cause();
  v1::JobResult& result = end.result;
  if (end.outcome == Outcome::kCompleted) {
    result.set_route(AddRoute(job, end.epoch != 0));
  } else {
    Discard(end.context);
  }
  v1::Timing& timing = *result.mutable_timing();
  timing.set_load_ns(timing.load_ns() +
                     absl::ToInt64Nanoseconds(job.load_time));
  timing.set_queue_ns(
      absl::ToInt64Nanoseconds(sent->at - job.submitted - job.load_time));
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
  if (!job.lease.granted) DropLease(job);
  retried_.erase(job.id());
  ended_.push_back(jobs_.extract(job.id()).mapped());
  AdvanceSoon();
  if (const auto on_end = std::exchange(job.on_end, nullptr))
    on_end(std::move(end));
}

// The first route takes the job's lease.
uint32_t Domain::AddRoute(Job& job, bool state_kept) {
  if (job.ring == nullptr || !job.ring->on_closed || !job.lease.granted ||
      job.lease.revoked || retried_.size() > retried_.count(job.id()) ||
      host_.dying()) {
    return 0;
  }
  // If that is in another of the connection's domains, it declines.
  if (job.ring->open != nullptr)
    return job.ring->open->AddRoute(job, state_kept);
  if (rings_.size() >= kMaxRings) return 0;
  auto ring =
      OpenRing::Open(environment_, host_, job, [this] { OnExpendable(); });
  if (ring == nullptr) return 0;
  const uint32_t route = ring->AddRoute(job, state_kept);
  rings_[std::exchange(job.lease, {}).ticket] = std::move(ring);
  return route;
}

void Domain::EndRing(Rings::iterator ring, const wire::Finished* untrusted) {
  const auto node = rings_.extract(ring);
  node.mapped()->End(untrusted);
  holder_.Release(node.key());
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
