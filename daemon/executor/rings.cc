#include "daemon/executor/rings.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/ring/ring.h"
#include "daemon/executor/active_run.h"

namespace npud::daemon {
namespace {

// Each costs the worker a thread.
constexpr size_t kMaxRings = 512;
// How long an empty ring keeps its lease, and how long if others were waiting.
constexpr uint64_t kIdleUs = 20'000;
constexpr uint64_t kContendedIdleUs = 1'000;

}  // namespace

Rings::~Rings() {
  for (auto& [ticket, ring] : open_) {
    ring.watch->Close();
    ring.port->close = nullptr;
  }
}

uint32_t Rings::AddRoute(const Task& task, core::TicketId ticket,
                         core::SlotId slot, bool state_kept) {
  if (!task.ring->on_closed || host_.dying()) return 0;
  // It may be open in another of the connection's domains.
  const auto found = !task.ring->close
                         ? Start(task, ticket, slot)
                         : std::ranges::find(open_, task.ring, [](auto& entry) {
                             return entry.second.port;
                           });
  if (found == open_.end()) return 0;
  Open& ring = found->second;
  if (ring.routes > 0 &&
      (ring.slot != slot || ring.routes == ring::kMaxRoutes ||
       ring.watch->run_timeout() != task.run_timeout || ring.watch->closed())) {
    return 0;
  }
  ring.watch->AddRoute(slot, task.configuration, state_kept);
  ring.blobs.insert(task.blobs.begin(), task.blobs.end());
  wire::ToWorker command;
  wire::Route& route = *command.mutable_route();
  route.set_blob(task.ring->blob->id());
  route.set_ring(static_cast<uint64_t>(found->first));
  route.set_number(++ring.routes);
  route.set_idle_us(arbiter_.scheduler().queue().empty() ? kIdleUs
                                                         : kContendedIdleUs);
  route.set_batching(task.batching);
  *route.mutable_run() = task.run;
  route.mutable_run()->set_known_contexts(LiveContexts(arbiter_));
  route.mutable_run()->set_slot(static_cast<uint64_t>(slot));
  host_.worker()->Attach(*task.ring->blob);
  host_.worker()->SendRun(command);
  return ring.routes;
}

Rings::Position Rings::Start(const Task& task, core::TicketId ticket,
                             core::SlotId slot) {
  if (open_.size() >= kMaxRings) return open_.end();
  const absl::Duration timeout = task.run_timeout;
  auto watch = RingWatch::Start(
      loop_, arbiter_, *task.ring, timeout,
      [=, this] { EndByKilling(open_.at(ticket), TimedOut(timeout)); });
  if (watch == nullptr) return open_.end();
  task.ring->close = [watch = watch.get()] { watch->Close(); };
  return open_
      .emplace(ticket,
               Open{.port = task.ring, .slot = slot, .watch = std::move(watch)})
      .first;
}

bool Rings::Revoke(core::TicketId ticket) {
  const auto found = open_.find(ticket);
  if (found != open_.end()) found->second.watch->Close();
  return found != open_.end();
}

void Rings::OnEnded(const wire::RingEnded& untrusted) {
  const auto found = open_.find(core::TicketId{untrusted.ring()});
  if (found == open_.end()) {
    return host_.EndWorker("it reported on a ring that it does not have");
  }
  if (found->second.verdict) return;
  if (!untrusted.has_failure()) return End(found, nullptr);
  const wire::Finished& failure = untrusted.failure();
  if (failure.stuck()) {
    arbiter_.watcher().OnSuspicion(failure.detail());
    return EndByKilling(found->second, failure);
  }
  on_failure_(found->second.slot);
  if (failure.state() == v1::RUN_STATE_TIMEOUT &&
      !found->second.watch->alone()) {
    arbiter_.watcher().OnEvidence(Arbiter::RunEvidence::kHitsBystanders, 0, "");
  }
  End(found, &failure);
}

// The ring ends only with the worker, since until then the NPU may be writing
// to the client's buffers.
void Rings::EndByKilling(Open& ring, wire::Finished verdict) {
  if (ring.verdict) return;
  ring.watch->Close();
  ring.verdict = std::move(verdict);
  host_.EndWorker(Printable(ring.verdict->detail()));
}

void Rings::OnWorkerDied(const wire::Finished& lost) {
  for (auto& [ticket, ring] : open_) {
    ring.watch->Close();
    if (!ring.verdict) ring.verdict = lost;
  }
}

void Rings::OnRunsEnded() {
  while (!open_.empty()) {
    const wire::Finished outcome = *open_.begin()->second.verdict;
    End(open_.begin(), &outcome);
  }
}

void Rings::End(Position position, const wire::Finished* failure) {
  auto node = open_.extract(position);
  Open& ring = node.mapped();
  const uint64_t unfinished = ring.watch->Finish();
  ring.port->close = nullptr;
  v1::RingClosed closed;
  if (failure != nullptr) closed.set_not_started(failure->not_started());
  if (failure != nullptr && unfinished > closed.not_started()) {
    v1::JobResult& result = *closed.mutable_failure() =
        Interpret(*failure, ring.watch->alone());
    result.set_context(v1::CONTEXT_USE_REUSED);
    *result.mutable_timing() = failure->timing();
  }
  ring.watch = nullptr;
  holder_.Release(node.key());
  // A copy, because it may withdraw itself.
  if (const auto on_closed = ring.port->on_closed) on_closed(std::move(closed));
}

}  // namespace npud::daemon
