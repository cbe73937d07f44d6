// The driver's rules for runs that go to the firmware as one message.

#ifndef NPUD_DAEMON_WORKER_CHAIN_H_
#define NPUD_DAEMON_WORKER_CHAIN_H_

#include <cstddef>
#include <cstdint>
#include <functional>

#include "absl/container/inlined_vector.h"
#include "xrt/xrt_kernel.h"

namespace npud::worker {

// A run, with what those rules ask about it.
struct Run {
  // These can throw what XRT throws.
  explicit Run(xrt::run handle, std::function<void()> bind = nullptr);

  // Older drivers cut a longer payload short, unless it is in a chain.
  bool needs_chain() const;

  xrt::run handle;
  // Set if other jobs use the same handle. It gives that this job's arguments.
  std::function<void()> bind;
  // Set if the run has a scratchpad. It copies in the values that are due now.
  std::function<void()> fill_scratchpad;
  // Those values come from earlier runs, which must have ended.
  bool begins_chain = false;
  uint32_t opcode = 0;
  uint32_t payload_bytes = 0;
};

// XRT splits a longer runlist, and goes on with the rest after a failure.
inline constexpr size_t kChainLength = 24;

// Tells how many runs fit one chain. They must outlive this object.
class Chain {
 public:
  // Adds the run if it fits, which the first always does.
  bool Add(const Run& run);

 private:
  absl::InlinedVector<const Run*, kChainLength> runs_;
  uint32_t bytes_ = 0;
};

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_CHAIN_H_
