#include "client/cpp/ring_queue.h"

#include <algorithm>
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

void RingQueue::Watch::Wait(absl::FunctionRef<bool()> stop, ring::Spin spin,
                            nanoseconds timeout) const {
  untrusted->to_client.Wait(
      [&] {
        return untrusted->completed != collected ||
               (untrusted->cursor & ring::kClosed) != 0 || *closed || stop();
      },
      spin, std::min(timeout, kLongestSleep));
}

void RingQueue::Offer(const AttachedRing& ring) {
  untrusted_ = ring.ring;
  buffer_ = ring.buffer;
  jobs_.resize(ring::kCapacity);
}

void RingQueue::Opened() {
  if (state_ != State::kUnused || !untrusted_) return;
  state_ = State::kOpen;
  closed_ = std::make_shared<std::atomic<bool>>(false);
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
  *closed_ = true;
  const uint64_t claimed = untrusted_->Close();
  // A cursor behind the completions proves nothing about any entry.
  if (claimed < collected_) return;
  while (pushed_ > claimed) unclaimed(JobAt(--pushed_));
}

void RingQueue::End(JobSink unfinished) {
  state_ = State::kUnused;
  while (busy()) unfinished(JobAt(collected_++));
  pushed_ = collected_ = 0;
}

void RingQueue::Nudge() const {
  if (open()) untrusted_->to_client.Ring();
}

}  // namespace npud::client
