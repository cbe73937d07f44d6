#include "daemon/worker/turnstile.h"

#include "absl/time/time.h"

namespace npud::worker {
namespace {

constexpr auto kSlice = std::chrono::milliseconds(5);
// Less than the cheapest switch, so waiting for a return never costs much.
constexpr auto kReturnTime = std::chrono::microseconds(100);
constexpr auto kPatience = std::chrono::milliseconds(200);

}  // namespace

Turnstile::Pass Turnstile::Enter(uint64_t slot, bool returning) {
  const absl::MutexLock lock(&mutex_);
  if (slot == current_ && (waiting_.empty() || Clock::now() < slice_end_)) {
    ++inside_;
  } else if (Waiter waiter = {.slot = slot}; !Await(waiter)) {
    return nullptr;
  }
  return Pass(this, {returning});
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
      changed_.SignalAll();
      return false;
    } else {
      // Within a slice, those who leave wake nobody, so the first looks.
      changed_.WaitWithTimeout(
          &mutex_, first && now < slice_end_
                       ? absl::FromChrono(2 * kReturnTime)
                       : absl::FromChrono(arrived + kPatience - now));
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
  changed_.SignalAll();
}

void Turnstile::Leave(bool returning) {
  const absl::MutexLock lock(&mutex_);
  const Clock::time_point now = Clock::now();
  if (returning) kept_until_ = now + kReturnTime;
  if (--inside_ == 0 && (!returning || now >= slice_end_)) changed_.SignalAll();
}

}  // namespace npud::worker
