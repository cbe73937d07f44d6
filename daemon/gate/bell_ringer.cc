#include "daemon/gate/bell_ringer.h"

#include <algorithm>

namespace npud::daemon {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(1);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);
constexpr absl::Duration kTimeToAnswer = absl::Milliseconds(500);

}  // namespace

void BellRinger::Start() {
  if (active()) return;
  since_ = environment_.loop.Now();
  Ring();
}

void BellRinger::End(bool again) {
  since_.reset();
  next_ = again ? environment_.loop.After(kLongestPause, [this] { Start(); })
                : EventLoop::Handle();
}

void BellRinger::Ring() {
  environment_.journal.Ring(bell_);
  const absl::Duration waited = environment_.loop.Now() - *since_;
  next_ = environment_.loop.After(
      std::clamp(waited / 2, kShortestPause, kLongestPause),
      [this] { Ring(); });
  if (waited >= kTimeToAnswer) on_silence_();
}

}  // namespace npud::daemon
