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

// Covers one small run. Waking a sleeper costs a tenth of this or more.
constexpr nanoseconds kSpin = std::chrono::microseconds(150);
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

bool Bell::Wait(absl::FunctionRef<bool()> ready, nanoseconds spin,
                nanoseconds timeout) {
  if (ready()) return true;
  const Clock::time_point start = Clock::now();
  while (true) {
    const nanoseconds waited = Clock::now() - start;
    if (waited >= timeout) return ready();
    if (waited < spin) {
      Pause();
    } else {
      const uint32_t seen = word_.fetch_or(1) | 1;
      if (ready()) return true;
      const int64_t left = (timeout - waited).count();
      const timespec limit = {left / 1'000'000'000, left % 1'000'000'000};
      syscall(SYS_futex, &word_, FUTEX_WAIT, seen, &limit);
    }
    if (ready()) return true;
  }
}

nanoseconds SpinBudget::Next() const {
  return waits_to_skip_ == 0 ? kSpin : nanoseconds(0);
}

void SpinBudget::Record(nanoseconds waited) {
  if (waits_to_skip_ > 0) {
    --waits_to_skip_;
  } else if (waited <= kSpin) {
    backoff_ /= 2;
  } else {
    waits_to_skip_ = backoff_;
    backoff_ = std::min(2 * backoff_ + 1, kMaxBackoff);
  }
}

}  // namespace npud::ring
