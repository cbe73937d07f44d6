#include "daemon/executor/open_ring.h"

#include <algorithm>
#include <utility>

namespace npud::daemon {
namespace {

// How long an empty ring keeps its lease, and how long if others were waiting.
constexpr uint64_t kIdleUs = 20'000;
constexpr uint64_t kContendedIdleUs = 1'000;
// For a worker to see the closing and say so, on a busy machine.
constexpr absl::Duration kClosingTime = absl::Seconds(1);

}  // namespace

void RingPort::Close() const {
  if (open != nullptr) open->Close();
}

void RingPort::Abandon() {
  on_closed = nullptr;
  Close();
  if (open != nullptr) open->run_.Abandon(open->on_expendable_);
}

std::unique_ptr<OpenRing> OpenRing::Open(const ExecutorEnvironment& environment,
                                         ContextHost& host, const Job& job,
                                         std::function<void()> on_expendable) {
  auto mapping =
      Mapping::Create(job.ring->blob->fd()->get(), sizeof(ring::Ring),
                      Mapping::Access::kReadWrite);
  if (!mapping.ok()) return nullptr;
  const ring::Ring& ring = *ring::Ring::In(mapping->bytes());
  if ((ring.submitted | ring.cursor | ring.completed) != 0) return nullptr;
  return std::unique_ptr<OpenRing>(new OpenRing(
      environment, host, job, *std::move(mapping), std::move(on_expendable)));
}

OpenRing::OpenRing(const ExecutorEnvironment& environment, ContextHost& host,
                   const Job& job, Mapping mapping,
                   std::function<void()> on_expendable)
    : environment_(environment),
      host_(host),
      port_(job.ring),
      owner_(job.request.origin.owner),
      ticket_(job.lease.ticket),
      context_(*job.lease.slot),
      on_expendable_(std::move(on_expendable)),
      mapping_(std::move(mapping)),
      ring_(*ring::Ring::In(mapping_.bytes())),
      run_(environment, host, job.run_timeout),
      counted_at_(environment.loop.Now()) {
  port_->open = this;
  LookLater();
}

OpenRing::~OpenRing() {
  if (port_->open != this) return;
  ring_.Close();
  port_->open = nullptr;
}

uint32_t OpenRing::AddRoute(const Job& job, bool state_kept) {
  if (routes_ == 0) {
    ring_.state_kept = state_kept_ = state_kept;
  } else if (job.lease.slot != context_ || routes_ == ring::kMaxRoutes ||
             job.run_timeout != run_.timeout() ||
             (ring_.cursor & ring::kClosed) != 0) {
    return 0;
  }
  Arbiter& arbiter = environment_.arbiter;
  tiles_.try_emplace(job.configuration, arbiter.tiles(), context_,
                     job.configuration,
                     [this] { ring_.state_kept = state_kept_ = false; });
  ReviewState();
  // Not the job's own pointers, which carry the client's quota: without the
  // ring a released buffer would no longer count.
  for (const auto& blob : job.blobs) blobs_.insert(blob->shared_from_this());

  wire::ToWorker command;
  wire::Route& route = *command.mutable_route();
  route.set_blob(port_->blob->id());
  route.set_ring(static_cast<uint64_t>(ticket_));
  route.set_number(++routes_);
  route.set_idle_us(arbiter.scheduler().queue().empty() ? kIdleUs
                                                        : kContendedIdleUs);
  route.set_batching(job.batching);
  *route.mutable_run() = job.run;
  route.mutable_run()->set_known_contexts(LiveContexts(arbiter));
  route.mutable_run()->set_slot(static_cast<uint64_t>(context_));
  host_.worker()->Attach(*port_->blob);
  host_.worker()->Send(command, nullptr);
  return routes_;
}

void OpenRing::Close() {
  ring_.Close();
  closed_at_ = std::min(closed_at_, environment_.loop.Now());
}

void OpenRing::End(const wire::Finished* untrusted) {
  const uint64_t unfinished = ring_.Close() - ring_.completed;
  Count();
  ReviewState();
  port_->open = nullptr;
  v1::RingClosed closed;
  if (untrusted != nullptr) closed.set_not_started(untrusted->not_started());
  if (untrusted != nullptr && unfinished > closed.not_started()) {
    JobEnd end = run_.Judge(*untrusted, nullptr);
    const Origin origin = environment_.arbiter.NewJob(owner_);
    const absl::Time now = environment_.loop.Now();
    if (port_->on_closed) {
      environment_.events.Record(JobEvent(
          origin, now - absl::Nanoseconds(end.result.timing().npu_ns()), now,
          end));
    }
    end.result.set_job(origin.job);
    *closed.mutable_failure() = std::move(end.result);
  }
  // A copy, because it may withdraw itself.
  if (const auto on_closed = port_->on_closed) on_closed(std::move(closed));
}

void OpenRing::ReviewState() {
  if (!state_kept_) return;
  if (ring_.state_kept == 0) environment_.arbiter.watcher().OnOutsider();
  if (tiles_.begin()->second.epoch() == 0)
    ring_.state_kept = state_kept_ = false;
}

void OpenRing::LookLater() {
  look_ = environment_.loop.After(
      std::clamp(run_.timeout() / 8, absl::Milliseconds(5),
                 absl::Milliseconds(250)),
      [this] { Look(); });
}

void OpenRing::Look() {
  const absl::Time now = environment_.loop.Now();
  const bool running = (ring_.cursor & ~ring::kClosed) != ring_.completed;
  if (Count() || running_since_ == absl::InfiniteFuture() || !running) {
    running_since_ = running ? now : absl::InfiniteFuture();
    run_.set_began(at_last_look_);
  }
  at_last_look_ = run_.ReadAlone();
  if (now >=
      std::min(running_since_, closed_at_ + kClosingTime) + run_.timeout()) {
    Close();
    return run_.TimeOut();
  }
  ReviewState();
  // Only a new opening can say that the state lasts again.
  if (!state_kept_ && environment_.arbiter.tiles().Calm()) Close();
  // Again, in case the client has undone it.
  if (closed_at_ <= now) ring_.Close();
  LookLater();
}

bool OpenRing::Count() {
  const absl::Time now = environment_.loop.Now();
  const absl::Time since = std::exchange(counted_at_, now);
  const uint64_t completed = ring_.completed;
  // No NPU does more than a run a microsecond, whatever the client writes.
  const uint64_t runs = std::min<uint64_t>(
      completed - std::exchange(counted_, completed),
      absl::ToInt64Microseconds(now - since) + ring::kCapacity);
  if (runs == 0) return false;
  environment_.arbiter.watcher().OnEvidence(Arbiter::RunEvidence::kWorks, 0,
                                            "");
  // Only the latest timings are left, so they stand for all.
  const uint64_t sample = std::min<uint64_t>(runs, ring::kCapacity);
  absl::Duration time;
  for (uint64_t back = 1; back <= sample; ++back) {
    const uint64_t ns =
        ring_.timings[(completed - back) % ring::kCapacity].npu_ns;
    time +=
        std::min(absl::Nanoseconds(static_cast<double>(ns)), run_.timeout());
  }
  environment_.events.Record({.type = EventType::kRuns,
                              .start = since,
                              .end = now,
                              .origin = {.owner = owner_},
                              .kind = "warm",
                              .outcome = Outcome::kCompleted,
                              .count = runs,
                              .npu = time / sample * runs});
  return true;
}

}  // namespace npud::daemon
