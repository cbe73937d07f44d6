#include "daemon/executor/open_ring.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace npud::daemon {
namespace {

// How long an empty ring keeps its leases, and how long while others wait.
constexpr absl::Duration kIdle = absl::Milliseconds(100);
constexpr absl::Duration kCrowdedIdle = absl::Milliseconds(5);
// How long a busy ring keeps a context that it does not use.
constexpr absl::Duration kUnused = absl::Seconds(1);
constexpr absl::Duration kLookInterval = absl::Milliseconds(20);
// Each count is an entry in the history.
constexpr absl::Duration kCountInterval = absl::Milliseconds(250);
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
                                         ContextHost& host, Holder& holder,
                                         const Job& job,
                                         std::function<void()> on_expendable) {
  RingPort& port = *job.route->port;
  auto mapping = Mapping::Create(port.blob->fd()->get(), sizeof(ring::Ring),
                                 Mapping::Access::kReadWrite);
  if (!mapping.ok()) return nullptr;
  const ring::Ring& ring = *ring::Ring::In(mapping->bytes());
  if (ring.cursor != 0 || ring.submitted != 0 || ring.completed != 0)
    return nullptr;
  if (!port.table || port.table->IsOutdated(job)) port.table.emplace(job);
  return std::unique_ptr<OpenRing>(new OpenRing(environment, host, holder, job,
                                                *std::move(mapping),
                                                std::move(on_expendable)));
}

OpenRing::OpenRing(const ExecutorEnvironment& environment, ContextHost& host,
                   Holder& holder, const Job& job, Mapping mapping,
                   std::function<void()> on_expendable)
    : environment_(environment),
      host_(host),
      holder_(holder),
      id_(job.id()),
      port_(job.route->port),
      table_(*port_->table),
      owner_(job.request.origin.owner),
      on_expendable_(std::move(on_expendable)),
      mapping_(std::move(mapping)),
      ring_(*ring::Ring::In(mapping_.bytes())),
      run_(environment, host, job.run_timeout),
      noted_at_(environment.loop.Now()),
      counted_at_(noted_at_) {}

OpenRing::~OpenRing() {
  if (port_->open == this) {
    ring_.Close();
    port_->open = nullptr;
  }
  for (const auto& [context, lease] : leases_)
    holder_.EndLease(lease.ticket, absl::InfinitePast());
}

bool OpenRing::AddRoute(Job& job, v1::JobResult& result) {
  if (table_.stale()) Close();
  if ((ring_.cursor & ring::kClosed) != 0) return false;
  const core::SlotId own = *job.lease.slot;
  const RouteTable::Route route(job);
  for (const core::SlotId context : route.contexts) {
    if (context != own && !LeaseBeside(job, context)) return false;
  }
  const uint32_t number = table_.Add(job, route);
  if (number == 0) return false;

  const bool opens = std::exchange(port_->open, this) == nullptr;
  if (opens) {
    // So that one job brings back all that the last opening was using.
    for (const auto& [context, known] : table_.contexts()) {
      if (context != own && known.wanted) LeaseBeside(job, context);
    }
    for (auto& buffer : table_.Buffers()) buffers_.insert(std::move(buffer));
    ring_.state_kept = state_kept_ = result.era() != 0;
    LookLater();
  }
  NoteUses();
  last_used_ = noted_at_;
  if (!Has(own))
    leases_[own] = {std::exchange(job.lease, {}).ticket, last_used_};
  for (const core::SlotId context : route.contexts)
    table_.contexts().at(context).last_used = last_used_;
  for (const Leg& leg : job.legs) {
    for (const auto& blob : leg.blobs) {
      if (blob->writable()) buffers_.insert(blob->shared_from_this());
    }
  }
  UseTiles();
  // The job's own grant does not count against the ring's next run.
  at_last_look_ = run_.ReadAlone();
  SendRoute(job, number, opens);

  result.set_route(number);
  if (!table_.lasting()) return true;
  result.set_route_table(table_.id());
  for (const auto& [context, lease] : leases_)
    result.add_ring_contexts(static_cast<uint64_t>(context));
  return true;
}

bool OpenRing::LeaseBeside(const Job& job, core::SlotId context) {
  if (Has(context)) return true;
  const auto ticket = holder_.LeaseBeside(job.lease.ticket, context);
  if (!ticket) return false;
  leases_[context] = {*ticket, environment_.loop.Now()};
  table_.contexts().try_emplace(context);
  return true;
}

void OpenRing::UseTiles() {
  // Only a client with lasting routes keeps track of its own switches.
  const Owner* client = table_.lasting() ? owner_.get() : nullptr;
  for (auto& [context, lease] : leases_) {
    const std::string& configuration =
        table_.contexts().at(context).configuration;
    lease.tiles.try_emplace(configuration, environment_.arbiter.tiles(),
                            context, configuration, client,
                            [this] { OnStateLost(); });
  }
  ReviewState();
}

void OpenRing::OnStateLost() {
  // Only a new opening can say that the state lasts again. That is cheap if the
  // routes last.
  if (state_kept_ && table_.lasting()) Close();
  ring_.state_kept = state_kept_ = false;
}

void OpenRing::SendRoute(const Job& job, uint32_t number, bool opens) {
  wire::ToWorker command;
  wire::Route& route = *command.mutable_route();
  route.set_blob(port_->blob->id());
  route.set_ring(id_);
  route.set_table(table_.id());
  route.set_number(number);
  for (const Leg& leg : job.legs) *route.add_legs() = leg.run;
  // These are the ways to say that tile state matters.
  const Leg& first = job.legs.front();
  route.set_keeps_order(
      first.kind == core::Kind::kPinned || first.only_in ||
      environment_.arbiter.scheduler().ledger().ExclusiveTenant());
  route.set_opens(opens);
  for (const auto& [context, lease] : leases_)
    route.add_slots(static_cast<uint64_t>(context));
  route.set_batching(job.route->batching);
  route.set_overlapping(table_.lasting());
  route.set_known_contexts(LiveContexts(environment_.arbiter));
  host_.worker()->Attach(*port_->blob);
  host_.worker()->Send(command, nullptr);
}

bool OpenRing::Holds(core::TicketId ticket) const {
  return std::ranges::any_of(leases_, [=](const auto& entry) {
    return entry.second.ticket == ticket;
  });
}

void OpenRing::Close() {
  ring_.Close();
  closed_at_ = std::min(closed_at_, environment_.loop.Now());
}

void OpenRing::End(const wire::RingEnded& untrusted) {
  const uint64_t unfinished = ring_.Close() - ring_.completed;
  NoteUses();
  Count(std::ranges::count(untrusted.fates(), v1::ENTRY_FATE_COMPLETED));
  ReviewState();
  port_->open = nullptr;
  v1::RingClosed closed;
  closed.set_not_started(untrusted.failure().not_started());
  *closed.mutable_fates() = untrusted.fates();
  if (untrusted.has_failure() && unfinished > closed.not_started()) {
    // Any of several may have taken the time.
    if (run_.verdict() && unfinished > 1) run_.set_began(std::nullopt);
    JobEnd end = run_.Judge(untrusted.failure(), nullptr);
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
  const auto& slots = environment_.arbiter.scheduler().ledger().slots;
  for (auto& [context, known] : table_.contexts()) {
    known.wanted = known.last_used > noted_at_ - UnusedTime();
    if (const auto lease = leases_.extract(context))
      holder_.EndLease(lease.mapped().ticket, known.last_used);
  }
  std::erase_if(table_.contexts(), [&](const auto& entry) {
    return !slots.contains(entry.first);
  });
  // A copy, because it may withdraw itself.
  if (const auto on_closed = port_->on_closed) on_closed(std::move(closed));
}

void OpenRing::ReviewState() {
  if (!state_kept_) return;
  if (ring_.state_kept == 0) environment_.arbiter.watcher().OnOutsider();
  // The end of an era reaches all of its uses, so one stands for all.
  for (const auto& [context, lease] : leases_) {
    if (lease.tiles.empty()) continue;
    if (lease.tiles.begin()->second.Lasted().second == 0)
      ring_.state_kept = state_kept_ = false;
    return;
  }
}

void OpenRing::LookLater() {
  look_ = environment_.loop.After(
      environment_.arbiter.scheduler().Crowded()
          ? kCrowdedIdle
          : std::clamp(table_.shortest_timeout() / 8, absl::Milliseconds(5),
                       kLookInterval),
      [this] { Look(); });
}

void OpenRing::Look() {
  const absl::Time now = environment_.loop.Now();
  NoteUses();
  const bool running = (ring_.cursor & ~ring::kClosed) != noted_;
  run_.set_timeout(RunTimeout());
  if (running_since_ == absl::InfiniteFuture() || !running) {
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
  if (now >= counted_at_ + kCountInterval) Count();
  if (!state_kept_ && environment_.arbiter.tiles().Calm()) Close();
  // Also again, in case the client has undone it.
  if (closed_at_ <= now || KeepsUnused()) Close();
  LookLater();
}

void OpenRing::NoteUses() {
  const absl::Time now = environment_.loop.Now();
  const absl::Duration time = now - std::exchange(noted_at_, now);
  const uint64_t completed = ring_.completed;
  const uint64_t runs = completed - std::exchange(noted_, completed);
  if (runs == 0) return;
  last_used_ = now;
  running_since_ = absl::InfiniteFuture();
  table_.OnRuns(runs);
  // The order is what counts, so the runs are taken to be evenly spaced.
  const absl::Duration each = time / static_cast<double>(runs);
  core::SlotId previous{};
  for (uint64_t left = std::min<uint64_t>(runs, ring::kCapacity); left > 0;
       --left) {
    const RouteTable::Route* route =
        table_.Find(ring_.routes[(completed - left) % ring::kCapacity]);
    if (route == nullptr) continue;
    for (const core::SlotId context : route->contexts) {
      if (!Has(context)) continue;
      table_.contexts().at(context).last_used = now - each * (left - 1);
      if (std::exchange(previous, context) != context) holder_.RanIn(context);
    }
  }
}

absl::Duration OpenRing::RunTimeout() const {
  absl::Duration timeout;
  const uint64_t claimed = std::min<uint64_t>(
      (ring_.cursor & ~ring::kClosed) - noted_, ring::kCapacity);
  for (uint64_t n = 0; n < claimed; ++n) {
    if (const auto* route =
            table_.Find(ring_.routes[(noted_ + n) % ring::kCapacity]))
      timeout = std::max(timeout, route->run_timeout);
  }
  return timeout > absl::ZeroDuration() ? timeout : table_.longest_timeout();
}

absl::Duration OpenRing::UnusedTime() const {
  return std::min(kUnused,
                  environment_.arbiter.scheduler().policy().idle_timeout);
}

bool OpenRing::KeepsUnused() const {
  const Arbiter& arbiter = environment_.arbiter;
  // A ring's runs do not pass npud, which would miss a power-down between them.
  const absl::Duration idle =
      arbiter.scheduler().Crowded()
          ? kCrowdedIdle
          : std::min(kIdle, arbiter.watcher().AutosuspendDelay() / 8);
  const uint64_t waiting = ring_.submitted - noted_;
  // A count that makes no sense is as good as none.
  const bool empty = waiting == 0 || waiting > 2 * uint64_t{ring::kCapacity};
  if (empty && noted_at_ >= last_used_ + idle) return true;
  return std::ranges::any_of(leases_, [&](const auto& entry) {
    const absl::Time used = table_.contexts().at(entry.first).last_used;
    return last_used_ > std::max(used, entry.second.since) + UnusedTime();
  });
}

void OpenRing::Count(uint64_t late) {
  const absl::Time now = environment_.loop.Now();
  const absl::Time since = std::exchange(counted_at_, now);
  const uint64_t completed = ring_.completed;
  // No NPU does more than a run a microsecond, whatever the client writes.
  const uint64_t runs = std::min<uint64_t>(
      completed - std::exchange(counted_, completed) + late,
      absl::ToInt64Microseconds(now - since) + ring::kCapacity);
  if (runs == 0) return;
  environment_.arbiter.watcher().OnEvidence(Arbiter::RunEvidence::kWorks, 0,
                                            "");
  // Only the latest timings are left, so they stand for all.
  const uint64_t sample = std::min<uint64_t>(runs, ring::kCapacity);
  absl::Duration time;
  for (uint64_t back = 1; back <= sample; ++back) {
    const uint64_t ns =
        ring_.timings[(completed - back) % ring::kCapacity].npu_ns;
    time += std::min(absl::Nanoseconds(static_cast<double>(ns)),
                     table_.longest_timeout());
  }
  environment_.events.Record({.type = EventType::kRuns,
                              .start = since,
                              .end = now,
                              .origin = {.owner = owner_},
                              .kind = "warm",
                              .outcome = Outcome::kCompleted,
                              .count = runs,
                              .npu = time / sample * runs});
}

}  // namespace npud::daemon
