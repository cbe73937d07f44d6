#include "common/ring/ring.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>

namespace npud::ring {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

// A spin begins early enough to cover a timer's slack and the wake-up, and goes
// on for a while past the expected end.
constexpr nanoseconds kLead = std::chrono::microseconds(150);
constexpr nanoseconds kTail = std::chrono::microseconds(100);
// Beside a longer wait, a wake-up costs nothing to speak of.
constexpr nanoseconds kLongestPaced = std::chrono::milliseconds(5);
constexpr uint32_t kMaxBackoff = 128;

// Not sched_yield, which on a busy machine gives away milliseconds.
void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

void Bell::Ring() {
  uint32_t seen = word_.load();
  // If this fails, another ring has done the waking.
  if ((seen & 1) == 0 || !word_.compare_exchange_strong(seen, seen + 1)) return;
  syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
}

bool Bell::Wait(absl::FunctionRef<bool()> ready, Spin spin,
                nanoseconds timeout) {
  if (ready()) return true;
  const Clock::time_point start = Clock::now();
  while (true) {
    const nanoseconds waited = Clock::now() - start;
    if (waited >= timeout) return ready();
    if (waited >= spin.from && waited < spin.until) {
      Pause();
    } else {
      const uint32_t seen = word_.fetch_or(1) | 1;
      if (ready()) return true;
      const nanoseconds end =
          waited < spin.from ? std::min(spin.from, timeout) : timeout;
      const int64_t left = (end - waited).count();
      const timespec limit = {left / 1'000'000'000, left % 1'000'000'000};
      syscall(SYS_futex, &word_, FUTEX_WAIT, seen, &limit);
    }
    if (ready()) return true;
  }
}

Spin Pace::Next() const {
  if (waits_to_skip_ > 0 || expected_ > kLongestPaced) return {};
  // A short sleep would save less than it costs.
  return {expected_ < kLead * 3 / 2 ? nanoseconds(0) : expected_ - kLead,
          expected_ + kTail};
}

void Pace::Record(nanoseconds waited) {
  if (waits_to_skip_ > 0) {
    --waits_to_skip_;
  } else if (waited <= expected_ + kTail) {
    backoff_ /= 2;
  } else {
    waits_to_skip_ = backoff_;
    backoff_ = std::min(2 * backoff_ + 1, kMaxBackoff);
  }
  // Delays only ever add to a wait, so one long wait proves little.
  expected_ =
      expected_ == nanoseconds(0) || waited < expected_
          ? waited
          : expected_ +
                (std::min(waited, 2 * expected_ + kTail) - expected_) / 4;
}

}  // namespace npud::ring
