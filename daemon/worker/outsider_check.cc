#include "daemon/worker/outsider_check.h"

#include <sys/ioctl.h>

#include "common/amdxdna/refusal.h"

namespace npud::worker {
namespace {

// Creating a context takes longer, and a count waits for a creation. So nobody
// can have run within this time of a count that found nobody.
constexpr int64_t kClearNs = 2'000'000;

}  // namespace

bool OutsiderCheck::SeesOutsider(uint32_t known_contexts) {
  const int64_t now = BootNanoseconds();
  if (now < clear_until_) return false;
  const auto count = amdxdna::CountContexts(ioctl, npu_.fd, npu_.out_of_tree);
  if (!count.ok() || count.value > known_contexts) return true;
  clear_until_ = now + kClearNs;
  return false;
}

}  // namespace npud::worker
