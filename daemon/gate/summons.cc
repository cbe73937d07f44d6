#include "daemon/gate/summons.h"

#include <algorithm>

namespace npud::gate {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(1);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);
constexpr absl::Duration kTimeToAnswer = absl::Milliseconds(500);

}  // namespace

void Summons::Start() {
  if (active()) return;
  since_ = EventLoop::Now();
  Ring();
}

void Summons::End(bool again) {
  since_.reset();
  next_ = again ? environment_.loop.After(kLongestPause, [this] { Start(); })
                : EventLoop::Handle();
}

void Summons::Ring() {
  environment_.journal.Ring(bell_);
  const absl::Duration waited = EventLoop::Now() - *since_;
  next_ = environment_.loop.After(
      std::clamp(waited / 2, kShortestPause, kLongestPause),
      [this] { Ring(); });
  if (waited >= kTimeToAnswer) on_silence_();
}

}  // namespace npud::gate
