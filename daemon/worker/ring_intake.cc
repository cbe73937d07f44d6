#include "daemon/worker/ring_intake.h"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace npud::worker {

bool RingIntake::Await(ring::Pace& pace) {
  // The client could silence the bell.
  constexpr auto kLongestSleep = std::chrono::milliseconds(100);
  const auto changed = [this] {
    return ring_.submitted != claimed_ || ring_.cursor != claimed_;
  };
  if (!changed()) {
    const auto start = std::chrono::steady_clock::now();
    for (ring::Spin spin = pace.Next();
         !ring_.to_worker.Wait(changed, spin, kLongestSleep);)
      spin = {};
    pace.Record(std::chrono::steady_clock::now() - start);
  }
  return ring_.cursor == claimed_ && Unclaimed() > 0;
}

uint64_t RingIntake::Unclaimed() const {
  const uint64_t count = ring_.submitted - claimed_;
  return count <= ring::kCapacity ? count : 0;
}

void RingIntake::Peek(size_t at_most,
                      std::vector<uint32_t>& untrusted_routes) const {
  untrusted_routes.resize(std::min<uint64_t>(at_most, Unclaimed()));
  for (uint64_t entry = claimed_; uint32_t& route : untrusted_routes) {
    route = ring_.routes[entry++ % ring::kCapacity];
  }
}

bool RingIntake::Claim(size_t count) {
  uint64_t expected = claimed_;
  if (!ring_.cursor.compare_exchange_strong(expected, claimed_ + count)) {
    return false;
  }
  claimed_ += count;
  return true;
}

void RingIntake::Complete(size_t count, uint64_t sync_ns, uint64_t npu_ns) {
  for (; count > 0; --count) {
    ring::Timing& timing = ring_.timings[completed_++ % ring::kCapacity];
    timing.sync_ns.store(sync_ns, std::memory_order_relaxed);
    timing.npu_ns.store(npu_ns, std::memory_order_relaxed);
  }
  ring_.completed = completed_;
  ring_.to_client.Ring();
}

}  // namespace npud::worker
