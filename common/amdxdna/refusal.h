// Why the driver refused to create a context. Its errnos do not say: EINVAL
// means full or sick, ENOSPC full or no room in the heap, and ENODEV no
// columns, no device or silent firmware. Needs only libc.

#ifndef NPUD_COMMON_AMDXDNA_REFUSAL_H_
#define NPUD_COMMON_AMDXDNA_REFUSAL_H_

#include <cerrno>
#include <cstdint>

#include "common/amdxdna/abi.h"
#include "common/amdxdna/query.h"

namespace npud::amdxdna {

// Counts all users' contexts. The list serves where there is no counter, and
// for the out-of-tree driver, whose counter omits idle contexts.
template <typename Ioctl>
Answer<uint32_t> CountContexts(Ioctl&& call, int fd, bool out_of_tree) {
  if (!out_of_tree) {
    const auto usage = QueryContextUsage(call, fd);
    if (!usage.unsupported()) return {usage.value.used, usage.error};
  }
  const auto list = ListContexts(call, fd);
  return {static_cast<uint32_t>(list.value.end() - list.value.begin()),
          list.error};
}

// Whether contexts may be listed, and so counted, only while none is being
// created. Up to Linux 6.18 the kernel can otherwise crash on a half-made one.
template <typename Ioctl>
bool ListingNeedsTurn(Ioctl&& call, int fd, bool out_of_tree) {
  return !out_of_tree && !HasVersion(call, fd, kResourceInfoVersion);
}

enum class Refusal {
  kFull,
  kColumns,
  // It has room by its own count, but so many contexts work that it has more
  // likely leaked slots than stopped working. An outsider who has just left
  // looks the same, so believe it only if another try agrees.
  kLostSlots,
  kDeviceGone,  // This descriptor is of no more use.
  kUnexplained,
};

// `count` is CountContexts just after the failure, of a design that fits.
constexpr Refusal ClassifyRefusal(int error, Answer<uint32_t> count,
                                  uint32_t limit, bool out_of_tree) {
  if (count.error == ENODEV) return Refusal::kDeviceGone;
  if (!count.ok() || count.value == 0) return Refusal::kUnexplained;
  if (error == ENODEV || (out_of_tree && (error == EBUSY || error == ENOSPC))) {
    return Refusal::kColumns;
  }
  // Debian's Linux 7.3.8 counts for itself before it asks the firmware.
  if (error == ENOSPC && count.value >= limit) return Refusal::kFull;
  if (error != EINVAL && error != ENOENT) return Refusal::kUnexplained;
  if (count.value >= limit) return Refusal::kFull;
  return 2 * count.value >= limit ? Refusal::kLostSlots : Refusal::kUnexplained;
}

struct Explanation {
  Refusal refusal;
  uint32_t contexts;
};

// Asks the driver all that it takes to classify a refusal.
template <typename Ioctl>
Explanation ExplainRefusal(Ioctl&& call, int fd, int error, uint32_t limit,
                           bool out_of_tree) {
  const Answer<uint32_t> count = CountContexts(call, fd, out_of_tree);
  Refusal refusal = ClassifyRefusal(error, count, limit, out_of_tree);
  if (refusal == Refusal::kColumns && IsSilence(PingFirmware(call, fd))) {
    refusal = Refusal::kUnexplained;
  }
  return {refusal, count.value};
}

}  // namespace npud::amdxdna

#endif  // NPUD_COMMON_AMDXDNA_REFUSAL_H_
