#include "daemon/scheduler/core/passing.h"

#include <algorithm>

namespace npud::core {

void UpdatePassing(Waiter& waiter, const std::set<TenantId>& holders,
                   absl::FunctionRef<bool(const std::set<TenantId>&)> keep_out,
                   absl::Duration patience, Clock& clock) {
  if (waiter.passable_while) {
    std::erase_if(*waiter.passable_while,
                  [&](TenantId tenant) { return !holders.contains(tenant); });
    if (keep_out(*waiter.passable_while)) return;
    waiter.passable_while.reset();
    waiter.blocked_since = clock.now();
    ++waiter.times_passed;
  }
  if (!keep_out(holders)) return;
  waiter.blocked_since = std::min(waiter.blocked_since, clock.now());
  constexpr int kMostDoublings = 20;
  if (clock.Reached(waiter.blocked_since +
                    patience *
                        (1 << std::min(waiter.times_passed, kMostDoublings)))) {
    waiter.passable_while = holders;
  }
}

}  // namespace npud::core
