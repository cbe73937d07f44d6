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
#include "daemon/worker/xrt_call.h"

namespace npud::worker {
namespace {

// A client can hear of a route before the worker does.
constexpr auto kRouteDelay = std::chrono::milliseconds(50);

}  // namespace

// One opening of a ring.
class RingServer::Lane {
 public:
  // Thread-safe. Once the ring has ended, it drops the plan.
  void Add(uint32_t number, std::unique_ptr<Plan> plan) {
    const Locked lock(mutex_);
    if (!ended_) arrived_.emplace_back(number, std::move(plan));
    arrival_.notify_one();
  }

  // Returns when the ring is closed and all its plans are dropped.
  void Serve(ring::Ring& ring, std::chrono::microseconds idle,
             Turnstile& turnstile, const Reporter& report,
             wire::FromWorker& message) {
    if (const Route* first = Find(1)) {
      RingIntake intake(ring);
      Batch batch(first->plan->context().handle());
      wire::Finished outcome;
      while (intake.Await(idle) && Fill(intake, batch) &&
             Run(intake, batch, turnstile, outcome)) {
      }
      ring.Close();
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
    // At most half of what the client keeps in flight, so that it refills one
    // half while the other runs. Whole chains make batches recur, and so spare
    // building a runlist.
    intake.Peek(2 * Batch::kMaxRuns, numbers_);
    const size_t chains = (numbers_.size() + batch.size()) / 2 / kChainLength;
    numbers_.resize(
        std::min(numbers_.size(), std::max<size_t>(chains, 1) * kChainLength));
    entries_.clear();
    for (const uint32_t number : numbers_) {
      if (entries_.emplace_back(Find(number)) == nullptr) return false;
    }
    return !entries_.empty() && !TryXrt([&] { batch.Fill(entries_); });
  }

  // Returns whether the whole batch completed.
  static bool Run(RingIntake& intake, Batch& batch, Turnstile& turnstile,
                  wire::Finished& outcome) {
    const size_t size = batch.size();
    const auto pass =
        turnstile.Enter(batch.plans().front()->slot(), /*returning=*/true);
    const auto claim = [&] { return intake.Claim(size); };
    if (pass == nullptr ||
        !Execute(batch.plans(), batch.submission(), claim, outcome).ok()) {
      return false;
    }
    const v1::Timing& timing = outcome.timing();
    const size_t completed = batch.Conclude(outcome);
    intake.Complete(completed, timing.sync_ns() / size, timing.npu_ns() / size);
    return completed == size;
  }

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
    const auto lane = std::make_shared<Lane>();
    lane->Add(1, std::move(plan));
    const std::chrono::microseconds idle(request.idle_us());
    try {
      std::thread([this, lane, ring, idle, ended]() mutable {
        lane->Serve(*ring, idle, turnstile_, report_, ended);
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
