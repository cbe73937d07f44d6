#include "daemon/worker/ring_server.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <system_error>
#include <thread>
#include <vector>

#include "common/os/lock.h"
#include "common/ring/ring.h"
#include "daemon/worker/batch.h"
#include "daemon/worker/ring_intake.h"
#include "daemon/worker/runner.h"
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

// A client can hear of a route before the worker does.
constexpr auto kRouteDelay = std::chrono::milliseconds(50);

}  // namespace

// One opening of a ring.
class RingServer::Lane {
 public:
  Lane(const Npu& npu, ring::Ring& ring, const wire::Route& opening)
      : ring_(ring),
        idle_(opening.idle_us()),
        most_entries_(opening.batching() ? kChainLength : 1),
        outsider_check_(npu) {}

  // Thread-safe. Once the ring has ended, it drops the plan.
  void Add(uint32_t number, std::unique_ptr<Plan> plan) {
    const Locked lock(mutex_);
    if (!ended_) arrived_.emplace_back(number, std::move(plan));
    arrival_.notify_one();
  }

  // Returns when the ring is closed and all its plans are dropped.
  void Serve(Turnstile& turnstile, const Reporter& report,
             wire::FromWorker& message) {
    if (const Route* first = Find(1)) {
      RingIntake intake(ring_);
      Batch batch(first->plan->context().handle());
      wire::Finished outcome;
      while (intake.Await(idle_) && Fill(intake, batch) &&
             RunBatch(intake, batch, turnstile, outcome)) {
      }
      ring_.Close();
      if (outcome.state() > v1::RUN_STATE_COMPLETED) {
        *message.mutable_ring_ended()->mutable_failure() = outcome;
      }
      if (outcome.stuck()) ReportAndFreeze(report, message);
    }
    routes_ = {};
    const Locked lock(mutex_);
    ended_ = true;
    arrived_.clear();
  }

 private:
  // Null if npud gave no such route.
  Route* Find(uint32_t untrusted_number) {
    if (untrusted_number - 1 >= routes_.size()) return nullptr;
    Route& route = routes_[untrusted_number - 1];
    while (route.plan == nullptr) {
      const Locked lock(mutex_);
      const auto limit = std::chrono::steady_clock::now() + kRouteDelay;
      while (arrived_.empty()) {
        if (std::chrono::steady_clock::now() >= limit) return nullptr;
        mutex_.Wait(arrival_, limit);
      }
      for (auto& [number, plan] : std::exchange(arrived_, {})) {
        routes_.at(number - 1).plan = std::move(plan);
      }
    }
    return &route;
  }

  bool Fill(const RingIntake& intake, Batch& batch) {
    intake.Peek(most_entries_, numbers_);
    entries_.clear();
    for (const uint32_t number : numbers_) {
      if (entries_.emplace_back(Find(number)) == nullptr) return false;
    }
    return !entries_.empty() && !TryXrt([&] { batch.Fill(entries_); });
  }

  // Returns whether the whole batch completed.
  bool RunBatch(RingIntake& intake, Batch& batch, Turnstile& turnstile,
                wire::Finished& outcome) {
    const size_t size = batch.size();
    const auto pass = turnstile.Enter(
        EntryKey(batch.plans(), batch.submission()), /*returning=*/true);
    const auto claim = [&] { return intake.Claim(size); };
    if (pass == nullptr ||
        !Execute(batch.plans(), batch.submission(), claim, outcome).ok() ||
        outcome.handed_back()) {
      return false;
    }
    // A run that has passed its timeout must not count as completed.
    turnstile.BlockIfHalted();
    const v1::Timing& timing = outcome.timing();
    const size_t completed = batch.Conclude(outcome);
    if (ring_.state_kept != 0 &&
        (outsider_check_.SystemSlept() ||
         outsider_check_.SeesOutsider(
             routes_[0].plan->request().known_contexts()))) {
      ring_.state_kept = 0;
    }
    intake.Complete(completed, timing.sync_ns() / size, timing.npu_ns() / size);
    return completed == size;
  }

  ring::Ring& ring_;
  const std::chrono::microseconds idle_;
  const size_t most_entries_;
  OutsiderCheck outsider_check_;
  std::array<Route, ring::kMaxRoutes> routes_;
  // Kept to spare each run two allocations.
  std::vector<uint32_t> numbers_;
  std::vector<Route*> entries_;

  Mutex mutex_;
  std::condition_variable arrival_;
  std::vector<std::pair<uint32_t, std::unique_ptr<Plan>>> arrived_
      ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

void RingServer::AddRoute(const wire::Route& request,
                          absl::StatusOr<std::unique_ptr<Plan>> plan) {
  std::erase_if(lanes_, [](const auto& lane) { return lane.second.expired(); });
  if (request.number() == 1) {
    return Open(request, plan.ok() ? *std::move(plan) : nullptr);
  }
  const auto found = lanes_.find(request.ring());
  const auto lane = found == lanes_.end() ? nullptr : found->second.lock();
  if (lane != nullptr && plan.ok())
    lane->Add(request.number(), *std::move(plan));
}

void RingServer::Open(const wire::Route& request, std::unique_ptr<Plan> plan) {
  wire::FromWorker ended;
  ended.mutable_ring_ended()->set_ring(request.ring());
  ring::Ring* ring = ring::Ring::In(memory_.Writable(request.blob()));
  if (ring != nullptr && plan != nullptr) {
    const auto lane = std::make_shared<Lane>(npu_, *ring, request);
    lane->Add(1, std::move(plan));
    try {
      std::thread([this, lane, ended]() mutable {
        lane->Serve(turnstile_, report_, ended);
        report_(ended);
      }).detach();
      lanes_[request.ring()] = lane;
      return;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // With no thread to be had, the jobs go through npud.
    }
  }
  plan = nullptr;
  report_(ended);
}

}  // namespace npud::worker
