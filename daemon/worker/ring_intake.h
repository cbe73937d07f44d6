#ifndef NPUD_DAEMON_WORKER_RING_INTAKE_H_
#define NPUD_DAEMON_WORKER_RING_INTAKE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/ring/ring.h"

namespace npud::worker {

// The worker's end of a ring's protocol. It trusts only its own count, so
// whatever the client writes, no entry is claimed twice or out of order.
// For one thread.
class RingIntake {
 public:
  explicit RingIntake(ring::Ring& untrusted) : ring_(untrusted) {}

  // Waits for unclaimed entries. False if the ring is closed or makes no sense.
  bool Await(ring::Pace& pace);

  // 0 also if the client claims more than fit.
  uint64_t Unclaimed() const;

  // Replaces `untrusted_routes` with those of the first unclaimed entries.
  void Peek(size_t at_most, std::vector<uint32_t>& untrusted_routes) const;

  // False if the ring has closed; the entries must then not run.
  bool Claim(size_t count);

  // Publishes the success of the next `count` claimed entries, each of which
  // took these times.
  void Complete(size_t count, uint64_t sync_ns, uint64_t npu_ns);

  uint64_t claimed() const { return claimed_; }

 private:
  ring::Ring& ring_;
  uint64_t claimed_ = 0;
  uint64_t completed_ = 0;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_RING_INTAKE_H_
