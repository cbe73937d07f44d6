#include "daemon/domain/ring_watch.h"

#include <algorithm>
#include <utility>

namespace npud {
namespace {

// For a worker to see the closing and say so, on a busy machine.
constexpr absl::Duration kClosingTime = absl::Seconds(1);

}  // namespace

std::unique_ptr<RingWatch> RingWatch::Start(EventLoop& loop, Arbiter& arbiter,
                                            const RingPort& port,
                                            absl::Duration run_timeout,
                                            std::function<void()> on_timeout) {
  if (port.blob->size() < sizeof(ring::Ring)) return nullptr;
  auto mapping = Mapping::Create(port.blob->fd()->get(), sizeof(ring::Ring),
                                 Mapping::Access::kReadWrite);
  if (!mapping.ok()) return nullptr;
  const ring::Ring& ring = *ring::Ring::In(mapping->bytes());
  if ((ring.submitted | ring.cursor | ring.completed) != 0) return nullptr;
  return std::unique_ptr<RingWatch>(
      new RingWatch(loop, arbiter, port, *std::move(mapping), run_timeout,
                    std::move(on_timeout)));
}

RingWatch::RingWatch(EventLoop& loop, Arbiter& arbiter, const RingPort& port,
                     Mapping mapping, absl::Duration run_timeout,
                     std::function<void()> on_timeout)
    : loop_(loop),
      arbiter_(arbiter),
      port_(port),
      mapping_(std::move(mapping)),
      ring_(*ring::Ring::In(mapping_.bytes())),
      run_timeout_(run_timeout),
      on_timeout_(std::move(on_timeout)) {
  LookLater();
}

void RingWatch::AddRoute(core::SlotId slot, const std::string& configuration,
                         bool kept) {
  if (tiles_.empty()) ring_.state_kept = state_kept_ = kept;
  tiles_.try_emplace(configuration, arbiter_.tiles(), slot, configuration,
                     [this] { ring_.state_kept = state_kept_ = false; });
  ReviewState();
}

void RingWatch::ReviewState() {
  if (!state_kept_) return;
  if (ring_.state_kept == 0) arbiter_.watcher().OnOutsider();
  if (tiles_.begin()->second.epoch() == 0)
    ring_.state_kept = state_kept_ = false;
}

void RingWatch::Close() {
  ring_.Close();
  closed_at_ = std::min(closed_at_, EventLoop::Now());
}

uint64_t RingWatch::Finish() {
  const uint64_t claimed = ring_.Close();
  Count();
  ReviewState();
  return claimed - ring_.completed;
}

void RingWatch::LookLater() {
  timer_ = loop_.After(std::clamp(run_timeout_ / 8, absl::Milliseconds(5),
                                  absl::Milliseconds(250)),
                       [this] { Look(); });
}

void RingWatch::Look() {
  const absl::Time now = EventLoop::Now();
  const bool running = (ring_.cursor & ~ring::kClosed) != ring_.completed;
  if (Count() || running_since_ == absl::InfiniteFuture() || !running) {
    running_since_ = running ? now : absl::InfiniteFuture();
    since_progress_ = since_look_;
  }
  since_look_ = Solitude(arbiter_);
  if (now >=
      std::min(running_since_, closed_at_ + kClosingTime) + run_timeout_) {
    return on_timeout_();
  }
  ReviewState();
  // Only a new opening can say that the state lasts again.
  if (!state_kept_ && arbiter_.tiles().Calm()) Close();
  // Again, in case the client has undone it.
  if (closed_at_ <= now) ring_.Close();
  LookLater();
}

bool RingWatch::Count() {
  const absl::Time now = EventLoop::Now();
  const absl::Duration elapsed = now - std::exchange(counted_at_, now);
  const uint64_t completed = ring_.completed;
  // No NPU does more than a run a microsecond, whatever the client writes.
  const uint64_t runs =
      std::min<uint64_t>(completed - std::exchange(counted_, completed),
                         absl::ToInt64Microseconds(elapsed) + ring::kCapacity);
  if (runs == 0) return false;
  arbiter_.watcher().OnEvidence(Arbiter::RunEvidence::kWorks, 0, "");
  // Only the latest timings are left, so they stand for all.
  const uint64_t sample = std::min<uint64_t>(runs, ring::kCapacity);
  absl::Duration time;
  for (uint64_t back = 1; back <= sample; ++back) {
    const uint64_t ns =
        ring_.timings[(completed - back) % ring::kCapacity].npu_ns;
    time += std::min(absl::Nanoseconds(static_cast<double>(ns)), run_timeout_);
  }
  if (port_.on_runs) port_.on_runs(runs, time / sample * runs, now - elapsed);
  return true;
}

}  // namespace npud
