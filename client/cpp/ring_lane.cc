#include "client/cpp/ring_lane.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace npud::client {
namespace {

using std::chrono::nanoseconds;

// The worker could silence the bell.
constexpr nanoseconds kLongestSleep = std::chrono::milliseconds(100);

nanoseconds Duration(uint64_t untrusted) {
  constexpr nanoseconds kYear = std::chrono::years(1);
  return nanoseconds(std::min<uint64_t>(untrusted, kYear.count()));
}

}  // namespace

void RingLane::Watch::Wait(absl::FunctionRef<bool()> stop, nanoseconds spin,
                           nanoseconds timeout) const {
  untrusted->to_client.Wait(
      [&] {
        return untrusted->completed != collected ||
               (untrusted->cursor & ring::kClosed) != 0 || stop();
      },
      spin, std::min(timeout, kLongestSleep));
}

void RingLane::Offer(std::shared_ptr<ring::Ring> ring) {
  if (state_ != State::kUnused) return;
  untrusted_ = std::move(ring);
  std::memset(static_cast<void*>(untrusted_.get()), 0, sizeof(ring::Ring));
  jobs_.resize(ring::kCapacity);
  pushed_ = collected_ = 0;
}

void RingLane::Opened() {
  if (state_ == State::kUnused && untrusted_) state_ = State::kOpen;
}

void RingLane::Push(uint32_t route, PendingJob& job) {
  const uint64_t index = pushed_ % ring::kCapacity;
  jobs_[index] = &job;
  untrusted_->routes[index].store(route, std::memory_order_relaxed);
  untrusted_->submitted = ++pushed_;
  untrusted_->to_worker.Ring();
}

void RingLane::Collect(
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

bool RingLane::ShouldClose() const {
  if (!open()) return false;
  const uint64_t completed = untrusted_->completed;
  return (untrusted_->cursor & ring::kClosed) != 0 || completed < collected_ ||
         completed > pushed_;
}

void RingLane::ForEachUnclaimed(JobSink visit) const {
  if (!open()) return;
  const uint64_t claimed = untrusted_->cursor & ~ring::kClosed;
  for (uint64_t n = std::max(claimed, collected_); n < pushed_; ++n) {
    visit(JobAt(n));
  }
}

void RingLane::Close(JobSink unclaimed) {
  if (!open()) return;
  state_ = State::kClosing;
  const uint64_t claimed = untrusted_->Close();
  // A cursor behind the completions proves nothing about any entry.
  if (claimed < collected_) return;
  while (pushed_ > claimed) unclaimed(JobAt(--pushed_));
}

void RingLane::TakeBack(uint64_t count, JobSink not_started) {
  for (; count > 0 && busy(); --count) not_started(JobAt(--pushed_));
}

void RingLane::End(JobSink unfinished) {
  state_ = State::kUnused;
  while (busy()) unfinished(JobAt(collected_++));
}

void RingLane::Nudge() const {
  if (open()) untrusted_->to_client.Ring();
}

}  // namespace npud::client
