// The worker's end of a ring, while its client writes anything anywhere.

#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "common/ring/ring.h"
#include "daemon/worker/ring_intake.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::worker {
namespace {

// Each action is four bytes.
void Act(ring::Ring& ring, std::span<const uint8_t> action) {
  const uint32_t operand = action[1] | action[2] << 8;
  if (action[0] % 4 < 2) {
    ring.submitted += operand % (ring::kCapacity + 2);
  } else if (action[0] % 4 == 2) {
    // Mostly the counters, which come first.
    const size_t span = action[0] < 128 ? 192 : sizeof(ring);
    std::memcpy(reinterpret_cast<char*>(&ring) + operand % span, &action[3], 1);
  } else if (action[3] == 0) {
    ring.Close();
  } else {
    ring.cursor -= action[3] % 2;
  }
}

void Fuzz(std::span<const uint8_t> input) {
  const auto ring = std::make_unique<ring::Ring>();
  RingIntake intake(*ring);
  ring::Pace pace;
  std::vector<uint32_t> routes;
  for (; input.size() >= 9; input = input.subspan(9)) {
    Act(*ring, input.first(4));
    const bool empty =
        ring->submitted == intake.claimed() && ring->cursor == intake.claimed();
    if (empty || !intake.Await(pace)) continue;
    intake.Peek(input[8], routes);
    Require(routes.size() <= input[8], "no more entries than asked for");
    Act(*ring, input.subspan(4, 4));
    const uint64_t before = intake.claimed();
    const bool open = ring->cursor == before;
    Require(intake.Claim(routes.size()) == open,
            "only an open ring is claimed");
    const uint64_t after = before + (open ? routes.size() : 0);
    Require(intake.claimed() == after, "each entry is claimed once, in order");
    intake.Complete(after - before, 1, 2);
    Require(ring->completed == after, "what was claimed is completed");
  }
}

}  // namespace
}  // namespace npud::worker

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  npud::worker::Fuzz({data, size});
  return 0;
}
