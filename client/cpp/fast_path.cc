#include "client/cpp/fast_path.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/ring/ring.h"

namespace npud::client {
namespace {

// About as long as npud leaves an idle ring open.
constexpr auto kRepeatWindow = std::chrono::milliseconds(20);
constexpr size_t kMaxShapes = 4 * size_t{ring::kMaxRoutes};
// A ring that carried fewer jobs cost more than it saved.
constexpr uint64_t kWorthwhileJobs = 2;
constexpr uint32_t kMinBackoff = 4;
constexpr uint32_t kMaxBackoff = 256;
constexpr auto kBackoffMemory = std::chrono::seconds(1);

template <typename... Words>
void Append(std::vector<uint64_t>& key, Words... words) {
  (key.push_back(static_cast<uint64_t>(words)), ...);
}

// Every list is preceded by its length, so different steps differ here too.
void AppendStep(std::vector<uint64_t>& key, const StepView& step) {
  const Artifact* own = Private::InstructionsOf(*step.kernel);
  Append(key, Private::HandleOf(*step.kernel)->serial, own != nullptr,
         step.arguments.size());
  if (own != nullptr) {
    const size_t words = own->sha256.size() / sizeof(uint64_t);
    key.resize(key.size() + words);
    std::memcpy(&key[key.size() - words], own->sha256.data(),
                words * sizeof(uint64_t));
  }
  for (const Argument& argument : step.arguments) {
    const Memory* memory = Private::MemoryOf(argument.buffer);
    Append(key, memory == nullptr ? 0 : memory->serial,
           reinterpret_cast<uintptr_t>(argument.buffer.data()),
           argument.buffer.size(), argument.access,
           argument.dirty ? argument.dirty->size() + 1 : 0);
    if (!argument.dirty) continue;
    for (const Range& range : *argument.dirty)
      Append(key, range.offset, range.size);
  }
}

using std::chrono::nanoseconds;

// The worker could silence the bell.
constexpr nanoseconds kLongestSleep = std::chrono::milliseconds(100);

nanoseconds Duration(uint64_t untrusted) {
  constexpr nanoseconds kYear = std::chrono::years(1);
  return nanoseconds(std::min<uint64_t>(untrusted, kYear.count()));
}

}  // namespace

bool IsRepeat(const PendingJob& job, Clock::time_point now) {
  return job.shape != nullptr && job.shape->seen >= now - kRepeatWindow;
}

std::shared_ptr<Shape> Routes::ShapeOf(const PendingJob& job) {
  const RunOptions& options = job.options;
  if (options.fresh_context) return nullptr;
  key_.clear();
  // The client itself applies the queue timeout on the ring.
  Append(key_, options.priority, options.run_timeout.count(),
         options.fail_on_error, options.only_if_loaded, options.preflight);
  for (const StepView& step : job.steps) AppendStep(key_, step);
  if (const auto known = shapes_.find(key_); known != shapes_.end()) {
    return known->second;
  }
  if (shapes_.size() >= kMaxShapes) {
    std::erase_if(shapes_, [this](const auto& entry) {
      return entry.second->opening != opening_;
    });
  }
  return shapes_[key_] = std::make_shared<Shape>();
}

bool Routes::OnSend(const PendingJob& job, Clock::time_point now) {
  if (job.shape == nullptr) return false;
  const bool repeated = IsRepeat(job, now);
  job.shape->seen = now;
  if (!repeated || RouteOf(job) != 0) return false;
  if (now > backoff_end_) backoff_ = jobs_to_skip_ = 0;
  if (jobs_to_skip_ == 0) return true;
  --jobs_to_skip_;
  return false;
}

bool Routes::OnAnswer(const PendingJob& job, uint32_t route,
                      Clock::time_point now) {
  if (route == 0 || route > ring::kMaxRoutes) {
    BackOff(now);
    return false;
  }
  job.shape->opening = opening_;
  job.shape->route = route;
  return true;
}

void Routes::OnRingEnd(uint64_t carried, Clock::time_point now) {
  ++opening_;
  if (carried < kWorthwhileJobs) return BackOff(now);
  backoff_ = jobs_to_skip_ = 0;
}

void Routes::BackOff(Clock::time_point now) {
  jobs_to_skip_ = backoff_ = std::clamp(2 * backoff_, kMinBackoff, kMaxBackoff);
  backoff_end_ = now + kBackoffMemory;
}

void RingQueue::Watch::Wait(absl::FunctionRef<bool()> stop, nanoseconds spin,
                            nanoseconds timeout) const {
  untrusted->to_client.Wait(
      [&] {
        return untrusted->completed != collected ||
               (untrusted->cursor & ring::kClosed) != 0 || stop();
      },
      spin, std::min(timeout, kLongestSleep));
}

void RingQueue::Offer(std::shared_ptr<ring::Ring> ring) {
  if (state_ != State::kUnused) return;
  untrusted_ = std::move(ring);
  std::memset(static_cast<void*>(untrusted_.get()), 0, sizeof(ring::Ring));
  jobs_.resize(ring::kCapacity);
  pushed_ = collected_ = 0;
}

void RingQueue::Opened() {
  if (state_ == State::kUnused && untrusted_) state_ = State::kOpen;
}

void RingQueue::Push(uint32_t route, PendingJob& job) {
  const uint64_t index = pushed_ % ring::kCapacity;
  jobs_[index] = &job;
  untrusted_->routes[index].store(route, std::memory_order_relaxed);
  untrusted_->submitted = ++pushed_;
  untrusted_->to_worker.Ring();
}

void RingQueue::Collect(
    absl::FunctionRef<void(PendingJob&, const Timing&)> completed) {
  if (!busy()) return;
  const uint64_t count = untrusted_->completed;
  if (count > pushed_) return;
  while (collected_ < count) {
    const ring::Timing& timing =
        untrusted_->timings[collected_ % ring::kCapacity];
    completed(JobAt(collected_++), {.sync = Duration(timing.sync_ns),
                                    .npu = Duration(timing.npu_ns)});
  }
}

bool RingQueue::ShouldClose() const {
  if (!open()) return false;
  const uint64_t completed = untrusted_->completed;
  return (untrusted_->cursor & ring::kClosed) != 0 || completed < collected_ ||
         completed > pushed_;
}

void RingQueue::ForEachUnclaimed(JobSink visit) const {
  if (!open()) return;
  const uint64_t claimed = untrusted_->cursor & ~ring::kClosed;
  for (uint64_t n = std::max(claimed, collected_); n < pushed_; ++n) {
    visit(JobAt(n));
  }
}

void RingQueue::Close(JobSink unclaimed) {
  if (!open()) return;
  state_ = State::kClosing;
  const uint64_t claimed = untrusted_->Close();
  // A cursor behind the completions proves nothing about any entry.
  if (claimed < collected_) return;
  while (pushed_ > claimed) unclaimed(JobAt(--pushed_));
}

void RingQueue::TakeBack(uint64_t count, JobSink not_started) {
  for (; count > 0 && busy(); --count) not_started(JobAt(--pushed_));
}

void RingQueue::End(JobSink unfinished) {
  state_ = State::kUnused;
  while (busy()) unfinished(JobAt(collected_++));
}

void RingQueue::Nudge() const {
  if (open()) untrusted_->to_client.Ring();
}

}  // namespace npud::client
