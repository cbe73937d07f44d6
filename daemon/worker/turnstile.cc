#include "daemon/worker/turnstile.h"

#include <unistd.h>

#include <utility>

namespace npud::worker {
namespace {

constexpr auto kSlice = std::chrono::milliseconds(5);
// Less than the cheapest switch, so waiting for a return never costs much.
constexpr auto kReturnTime = std::chrono::microseconds(100);
constexpr auto kPatience = std::chrono::milliseconds(200);

}  // namespace

void Turnstile::BlockIfHalted() const {
  while (halted_) pause();
}

Turnstile::Pass Turnstile::Enter(uint64_t slot, bool returning) {
  BlockIfHalted();
  const Locked lock(mutex_);
  if (slot == current_ && HasTurn()) {
    ++inside_;
    return Pass(this, {returning});
  }
  // Whoever the turn is kept for has moved on to another context.
  if (returning && inside_ == 0 &&
      std::exchange(kept_until_, {}) != Clock::time_point())
    changed_.notify_all();
  Waiter waiter = {.slot = slot};
  return Await(waiter) ? Pass(this, {returning}) : nullptr;
}

bool Turnstile::MayStay() {
  const Locked lock(mutex_);
  return !halted_ && HasTurn();
}

bool Turnstile::HasTurn() const {
  return waiting_.empty() || Clock::now() < slice_end_;
}

bool Turnstile::Await(Waiter& waiter) {
  const Clock::time_point arrived = Clock::now();
  if (waiting_.empty()) slice_end_ = arrived + kSlice;
  waiting_.push_back(&waiter);
  while (!waiter.admitted) {
    const Clock::time_point now = Clock::now();
    const bool first = waiting_.front() == &waiter;
    if (first && inside_ == 0 && (now >= kept_until_ || now >= slice_end_)) {
      SwitchTo(waiter.slot);
    } else if (now >= arrived + kPatience) {
      waiting_.remove(&waiter);
      changed_.notify_all();
      return false;
    } else {
      // Within a slice, those who leave wake nobody, so the first looks.
      mutex_.Wait(changed_, first && now < slice_end_ ? now + 2 * kReturnTime
                                                      : arrived + kPatience);
    }
  }
  return true;
}

void Turnstile::SwitchTo(uint64_t slot) {
  current_ = slot;
  slice_end_ = Clock::now() + kSlice;
  kept_until_ = {};
  inside_ = static_cast<int>(waiting_.remove_if([slot](Waiter* waiter) {
    return waiter->admitted = waiter->slot == slot;
  }));
  changed_.notify_all();
}

void Turnstile::Leave(bool returning) {
  const Locked lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (returning && !waiting_.empty()) kept_until_ = now + kReturnTime;
  if (--inside_ == 0 && (!returning || now >= slice_end_))
    changed_.notify_all();
}

}  // namespace npud::worker
