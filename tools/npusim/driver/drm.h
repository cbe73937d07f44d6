// The few calls that amdxdna inherits from the kernel's DRM core.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_DRM_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_DRM_H_

#include <cstddef>
#include <cstdint>

#include "common/amdxdna/abi.h"

namespace npud::sim::drm {

struct Version {
  int major, minor, patch;
  struct Text {
    size_t length;
    char* data;
  } name, date, description;
};

struct Handle {
  uint32_t handle, pad;
};

struct TimelineWait {
  uint64_t handles, points;
  int64_t timeout_nsec;  // On CLOCK_MONOTONIC.
  uint32_t count_handles, flags, first_signaled, pad;
};

inline constexpr uint32_t kWaitForSubmit = 2;

using amdxdna::kDrmIoctlType;
inline constexpr auto kIoctlVersion = _IOWR(kDrmIoctlType, 0x00, Version);
inline constexpr auto kIoctlGemClose = _IOW(kDrmIoctlType, 0x09, Handle);
inline constexpr auto kIoctlSyncobjDestroy = _IOWR(kDrmIoctlType, 0xc0, Handle);
inline constexpr auto kIoctlTimelineWait =
    _IOWR(kDrmIoctlType, 0xca, TimelineWait);

}  // namespace npud::sim::drm

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_DRM_H_
