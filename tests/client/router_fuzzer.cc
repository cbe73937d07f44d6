// Drives the client's JobRouter with a scripted npud and worker. If the first
// byte is odd, the worker also scribbles on the ring.
//
// Every job must end exactly once. With an honest worker, jobs also start at
// most once and in order, and each outcome is true.

#include <array>
#include <deque>
#include <memory>
#include <set>
#include <span>

#include "client/cpp/job_router.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::client {
namespace {

constexpr uint32_t kShapes = 3;

class Rig {
 public:
  explicit Rig(std::span<const uint8_t> script) : script_(script) {
    hostile_ = Next() % 2 == 1;
    for (uint64_t serial = 0; Kernel& kernel : kernels_) {
      auto handle = std::make_shared<Handle>();
      handle->serial = ++serial;
      kernel = Private::MakeKernel(std::move(handle));
    }
    router_.OnConnected(epoch_);
  }

  void Run() {
    while (!script_.empty()) {
      Step();
      Settle();
    }
    Restart();
    router_.FailHeld(absl::UnavailableError("no npud"));
    Settle();
    for (const Job& job : jobs_) Require(job.pending.done, "every job ends");
  }

 private:
  struct Job {
    PendingJob pending;
    bool started = false;
    bool completed = false;
  };
  struct Sent {
    uint64_t tag;
    bool asks;
  };

  static uint64_t ContextOf(const PendingJob& job) {
    return Private::HandleOf(*job.steps[0].kernel)->serial;
  }

  uint8_t Next() {
    if (script_.empty()) return 0;
    const uint8_t byte = script_.front();
    script_ = script_.subspan(1);
    return byte;
  }

  void Step() {
    switch (const uint8_t choice = Next() % 32; choice) {
      case 4:
        if (!jobs_.empty()) {
          router_.Cancel(
              jobs_[jobs_.size() - 1 - Next() % jobs_.size()].pending);
        }
        return;
      case 5:
        return Restart();
      case 6:
        return CloseRing();
      case 7:
        ring_->Close();
        return;
      case 8:
      case 9:
        return Scribble();
      default:
        if (choice % 4 == 0) return Add();
        if (choice % 4 == 1) return Send();
        return choice % 4 == 2 ? Answer() : Work();
    }
  }

  void Add() {
    const uint8_t byte = Next();
    // Now and then, more than the ring holds.
    const size_t count = byte == 255 && jobs_.size() < 2000 ? 1100 : 1;
    for (size_t i = 0; i < count; ++i) {
      PendingJob& job = jobs_.emplace_back().pending;
      job.steps = {{&kernels_[byte % kShapes], {}}};
      job.options.priority = byte % 16 == 8 ? 1 : 0;
      router_.Add(job);
    }
  }

  void Send() {
    while (PendingJob* job = router_.NextForStream()) {
      const bool asks = router_.RingToAsk(*job).has_value();
      router_.Take(*job);
      if (router_.Sent(*job, epoch_, nullptr,
                       asks ? AttachedRing{ring_, 1} : AttachedRing())) {
        stream_.push_back({job->tag, asks});
      }
    }
  }

  void Answer() {
    if (stream_.empty()) return;
    const Sent sent = stream_.front();
    stream_.pop_front();
    Start(jobs_[sent.tag - 1]).completed = true;
    const uint64_t context = ContextOf(jobs_[sent.tag - 1].pending);
    Placement placement = {.contexts = {context}};
    if (sent.asks && Next() % 8 != 7 && (ring_->cursor & ring::kClosed) == 0) {
      if (contexts_.empty()) claimed_ = completed_ = 0;
      contexts_.insert(context);
      placement.route = ++routes_;
      placement.route_table = epoch_;
      placement.ring_contexts.assign(contexts_.begin(), contexts_.end());
    }
    if (hostile_ && Next() % 8 == 7) placement.route = Next();
    router_.OnOutcome(sent.tag, RunResult{.state = RunState::kCompleted},
                      placement);
  }

  // Completes the entry that it has claimed, or claims the next.
  void Work() {
    if (contexts_.empty()) return;
    if (completed_ < claimed_) {
      running_->completed = true;
      ring_->completed = ++completed_;
      return;
    }
    Job* first = nullptr;
    router_.ring().ForEachUnclaimed([&](PendingJob& job) {
      if (first == nullptr) first = &jobs_[job.tag - 1];
    });
    uint64_t expected = claimed_;
    if (first == nullptr || ring_->submitted <= claimed_ ||
        !ring_->cursor.compare_exchange_strong(expected, claimed_ + 1)) {
      return;
    }
    ++claimed_;
    Require(hostile_ || contexts_.contains(ContextOf(first->pending)),
            "the ring is given only jobs of its contexts");
    running_ = &Start(*first);
  }

  void Scribble() {
    if (!hostile_) return;
    const std::array fields = {&ring_->submitted, &ring_->cursor,
                               &ring_->completed, &ring_->timings[0].npu_ns};
    std::atomic<uint64_t>& field = *fields[Next() % fields.size()];
    const uint64_t value = (uint64_t{Next()} ^ 0x80) - 0x80;  // From -128.
    field = Next() % 2 == 0 ? field + value : value << Next() % 64;
  }

  void CloseRing() {
    if (contexts_.empty() && !hostile_) return;
    ring_->Close();
    contexts_.clear();
    router_.OnRingClosed({1, {.state = RunState::kError}});
  }

  void Restart() {
    for (PendingJob* job : router_.OnDisconnected()) router_.Lose(*job, "");
    stream_.clear();
    contexts_.clear();
    ring_ = std::make_shared<ring::Ring>();
    router_.OnConnected(++epoch_);
  }

  Job& Start(Job& job) {
    if (hostile_) return job;
    Require(!job.started, "a job starts at most once");
    Require(!job.pending.done, "a job does not start after it has ended");
    uint64_t& last = last_started_.at(job.pending.options.priority);
    Require(job.pending.tag > last, "jobs of one priority start in order");
    last = job.pending.tag;
    job.started = true;
    return job;
  }

  void Settle() {
    router_.Advance();
    for (PendingJob* job : std::exchange(router_.ended(), {})) {
      Require(!job->done.exchange(true), "a job ends once");
      const auto& outcome = job->outcome;
      Require(!outcome.ok() || outcome->timing.npu.count() >= 0,
              "times are sane");
      if (hostile_) continue;
      const Job& truth = jobs_[job->tag - 1];
      Require(outcome.ok() == truth.completed, "success means completion");
      Require(
          outcome.ok() || absl::IsAborted(outcome.status()) || !truth.started,
          "only kAborted follows a start");
    }
  }

  std::span<const uint8_t> script_;
  bool hostile_ = false;
  std::array<Kernel, kShapes> kernels_;
  std::deque<Job> jobs_;
  JobRouter router_{{}};

  uint64_t epoch_ = 1;
  std::deque<Sent> stream_;
  std::shared_ptr<ring::Ring> ring_ = std::make_shared<ring::Ring>();
  // Empty while the ring is not open.
  std::set<uint64_t> contexts_;
  uint32_t routes_ = 0;
  uint64_t claimed_ = 0;
  uint64_t completed_ = 0;
  Job* running_ = nullptr;
  std::array<uint64_t, 2> last_started_ = {};
};

}  // namespace
}  // namespace npud::client

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  npud::client::Rig({data, size}).Run();
  return 0;
}
