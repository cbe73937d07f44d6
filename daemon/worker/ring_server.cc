#include "daemon/worker/ring_server.h"

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "common/ring/ring.h"
#include "daemon/worker/batch.h"
#include "daemon/worker/ring_intake.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

class RingServer {
 public:
  RingServer(const RunEnvironment& environment, ring::Ring& ring,
             const wire::Route& opening, wire::FromWorker& ended)
      : environment_(environment),
        ring_(ring),
        blob_(opening.blob()),
        most_entries_(opening.batching() ? kChainLength : 1),
        overlapping_(opening.overlapping()),
        ended_(ended),
        intake_(ring),
        outsider_check_(environment.npu) {}

  // Returns when the ring is closed.
  void Serve() {
    auto last = std::make_shared<Route>();
    while (intake_.Await(last->pace) && FillOrMakeRoom()) {
      last = batches_[0].last();
      if (!(last->legs.size() > 1 ? RunLegs(*last) : RunBatches())) break;
    }
    ring_.Close();
    if (ended_.ring_ended().failure().stuck())
      ReportAndFreeze(environment_.report, ended_);
    ClearBatches();
  }

 private:
  bool MakePlans(Route& route) const {
    std::vector<Route::Leg> legs;
    for (const wire::Run& leg : route.request->legs()) {
      auto plan = environment_.planner.Make(leg);
      if (!plan.ok()) return false;
      // Now, so that a chain does not begin unless all of it has room.
      Route::Leg& added = legs.emplace_back(*std::move(plan));
      if (TryXrt([&] { added.run_sets[0].push_back(added.plan->MakeRuns()); }))
        return false;
    }
    route.legs = std::move(legs);
    return true;
  }

  bool Fill(Batch& batch) {
    found_route_ = false;
    intake_.Peek(most_entries_, numbers_);
    for (size_t i = 0; i < numbers_.size(); ++i) {
      auto route = i > 0 && numbers_[i] == numbers_[i - 1]
                       ? entries_.back()
                       : environment_.routes.Find(blob_, numbers_[i]);
      if (i == 0) found_route_ = route != nullptr;
      if (route == nullptr || (route->legs.empty() && !MakePlans(*route)))
        break;
      entries_.push_back(std::move(route));
      // No batch goes on past a change of context.
      if (entries_.back()->legs[0].plan->slot() !=
          entries_[0]->legs[0].plan->slot())
        break;
    }
    const bool filled =
        !entries_.empty() && !TryXrt([&] { batch.Fill(entries_); });
    entries_.clear();
    if (!filled) std::ignore = TryXrt([&] { batch.Clear(); });
    return filled;
  }

  // Other routes may have filled the device's heap.
  bool FillOrMakeRoom() {
    if (Fill(batches_[0])) return true;
    if (!found_route_) return false;
    ClearBatches();
    environment_.routes.DropPlans();
    return Fill(batches_[0]);
  }

  void ClearBatches() {
    for (Batch& batch : batches_) std::ignore = TryXrt([&] { batch.Clear(); });
  }

  bool Start(Batch& batch) {
    return batch.Start([&] { return intake_.Claim(batch.size()); })
        .value_or(false);
  }

  // Fills `next` while `running` is on the NPU, if that could not hold all that
  // waits. Returns whether `next` can follow within the same turn.
  bool Prefill(const Batch& running, Batch& next) {
    return running.IsSelfContained() &&
           running.size() + intake_.Unclaimed() > kChainLength && Fill(next) &&
           next.IsSelfContained() && next.slot() == running.slot();
  }

  // These two return whether all that they claimed has completed.

  bool RunBatches() {
    Turnstile& turnstile = environment_.turnstile;
    const auto pass =
        turnstile.Enter(batches_[0].entry_key(), /*returning=*/true);
    if (pass == nullptr || !Start(batches_[0])) return false;
    for (size_t side = 0;; side = 1 - side) {
      Batch& running = batches_.at(side);
      Batch& next = batches_.at(1 - side);
      const bool filled = Prefill(running, next);
      // The NPU goes on with `next` even if `running` fails, and what that
      // skips then runs after it.
      const bool overlaps = filled && overlapping_ &&
                            next.CommutesWith(running) && turnstile.MayStay() &&
                            Start(next);
      const size_t completed = running.Finish();
      const v1::Timing& timing = running.outcome().timing();
      Complete(completed, timing.sync_ns() / running.size(),
               timing.npu_ns() / running.size());
      if (completed < running.size())
        return overlaps ? FailBefore(running, completed, next) : Fail(running);
      if (!overlaps && !(filled && turnstile.MayStay() && Start(next)))
        return true;
    }
  }

  // Nothing else runs in this worker meanwhile, so no wait counts against the
  // run timeout, and no other job spoils a context on the way.
  bool RunLegs(const Route& route) {
    Batch& batch = batches_[0];
    const auto pass =
        environment_.turnstile.Enter(batch.entry_key(), /*returning=*/true);
    const auto spoiled = [](const Route::Leg& leg) {
      return leg.plan->context().spoiled();
    };
    if (pass == nullptr || std::ranges::any_of(route.legs, spoiled) ||
        !Start(batch))
      return false;
    uint64_t sync_ns = 0;
    uint64_t npu_ns = 0;
    for (size_t leg = 1;; ++leg) {
      if (batch.Finish() == 0) return Fail(batch);
      sync_ns += batch.outcome().timing().sync_ns();
      npu_ns += batch.outcome().timing().npu_ns();
      if (leg == route.legs.size()) break;
      environment_.turnstile.BlockIfHalted();
      const auto failure = TryXrt([&] { batch.TurnToLeg(leg); });
      const absl::StatusOr<bool> started =
          failure ? SetUpError(*failure) : batch.Start([] { return true; });
      if (!started.value_or(false))
        return BreakOff(route.legs[leg].plan->request(), started.status());
    }
    Complete(1, sync_ns, npu_ns);
    return true;
  }

  void Complete(size_t count, uint64_t sync_ns, uint64_t npu_ns) {
    // A run that has passed its timeout must not count as completed.
    environment_.turnstile.BlockIfHalted();
    if (ring_.state_kept != 0 &&
        (outsider_check_.SystemSlept() ||
         outsider_check_.SeesOutsider(
             environment_.routes.KnownContexts(blob_)))) {
      ring_.state_kept = 0;
    }
    intake_.Complete(count, sync_ns, npu_ns);
  }

  bool FailBefore(Batch& failed, size_t completed, Batch& next) {
    Fail(failed);
    wire::RingEnded& ended = *ended_.mutable_ring_ended();
    wire::Finished& failure = *ended.mutable_failure();
    if (!failure.stuck()) next.Finish();
    environment_.turnstile.BlockIfHalted();
    failure.set_stuck(failure.stuck() || next.outcome().stuck());
    failure.set_not_started(0);
    if (failure.stuck()) return false;
    // The driver aborts what was waiting behind a hang.
    if (failure.state() == v1::RUN_STATE_TIMEOUT &&
        next.outcome().state() == v1::RUN_STATE_ABORT)
      next.outcome().set_not_started(next.size());
    failed.AddFates(completed, ended);
    next.AddFates(0, ended);
    // It is then as if the failure had come after them.
    if (failed.IsOneJobWith(next)) {
      std::ranges::stable_sort(*ended.mutable_fates(), {}, [](int fate) {
        return fate == v1::ENTRY_FATE_COMPLETED ? -1 : fate;
      });
    }
    return false;
  }

  bool BreakOff(const wire::Run& leg, const absl::Status& cause) {
    wire::Finished& failure = *ended_.mutable_ring_ended()->mutable_failure();
    failure.set_state(v1::RUN_STATE_ERROR);
    failure.set_detail(
        wire::BrokenOff(leg, Printable(std::string(cause.message()))));
    return false;
  }

  bool Fail(Batch& batch) {
    *ended_.mutable_ring_ended()->mutable_failure() = batch.outcome();
    ended_.mutable_ring_ended()->set_slot(batch.slot());
    return false;
  }

  const RunEnvironment& environment_;
  ring::Ring& ring_;
  const uint64_t blob_;
  const size_t most_entries_;
  const bool overlapping_;
  wire::FromWorker& ended_;
  RingIntake intake_;
  OutsiderCheck outsider_check_;
  std::array<Batch, 2> batches_ = {Batch(0), Batch(1)};
  // The latest Fill found the route of its first entry.
  bool found_route_ = false;
  // Kept to spare each run two allocations.
  std::vector<uint32_t> numbers_;
  std::vector<std::shared_ptr<Route>> entries_;
};

}  // namespace

void ServeRing(const RunEnvironment& environment, const wire::Route& opening) {
  wire::FromWorker ended;
  ended.mutable_ring_ended()->set_ring(opening.ring());
  std::shared_ptr<const Mapping> memory =
      environment.planner.Share(opening.blob());
  ring::Ring* ring = memory ? ring::Ring::In(memory->bytes()) : nullptr;
  if (ring == nullptr) return environment.report(ended);
  try {
    std::thread([&environment, opening, ended, ring,
                 memory = std::move(memory)]() mutable {
      RingServer(environment, *ring, opening, ended).Serve();
      memory = nullptr;
      environment.report(ended);
    }).detach();
  } catch (const std::system_error&) {
    // With no thread to be had, the jobs go through npud.
    environment.report(ended);
  }
}

}  // namespace npud::worker
