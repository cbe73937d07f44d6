// The DRM core's call with which XRT waits for a run.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_DRM_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_DRM_H_

#include <cstdint>

#include "common/amdxdna/abi.h"

namespace npud::sim::drm {

struct TimelineWait {
  uint64_t handles, points;
  int64_t timeout_nsec;  // On CLOCK_MONOTONIC.
  uint32_t count_handles, flags, first_signaled, pad;
};

inline constexpr uint32_t kWaitForSubmit = 2;

using amdxdna::kDrmIoctlType;
inline constexpr auto kIoctlTimelineWait =
    _IOWR(kDrmIoctlType, 0xca, TimelineWait);

}  // namespace npud::sim::drm

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_DRM_H_
