// The DRM core's sync objects. Each context has one, whose point N is signalled
// when the context's command N has ended. Point 0 also means the latest. Needs
// only libc.

#ifndef NPUD_COMMON_AMDXDNA_SYNC_H_
#define NPUD_COMMON_AMDXDNA_SYNC_H_

#include <cstdint>

#include "common/amdxdna/abi.h"

namespace npud::amdxdna {

struct SyncWait {
  uint64_t handles;
  int64_t timeout_nsec;
  uint32_t count_handles, flags, first_signaled, pad;
};

struct TimelineWait {
  uint64_t handles, points;
  int64_t timeout_nsec;  // On CLOCK_MONOTONIC.
  uint32_t count_handles, flags, first_signaled, pad;
};

// A flag of both waits: a point that does not exist yet is no error.
inline constexpr uint32_t kWaitForSubmit = 2;
// The flags with which a wait that succeeds has seen its one point signalled.
inline constexpr uint32_t kWaitForEnd = 1 | kWaitForSubmit | 8;

struct SyncArray {
  uint64_t handles;
  uint32_t count_handles, pad;
};

struct TimelineArray {
  uint64_t handles, points;
  uint32_t count_handles, flags;
};

struct SyncTransfer {
  uint32_t src_handle, dst_handle;
  uint64_t src_point, dst_point;
  uint32_t flags, pad;
};

template <typename Argument>
constexpr unsigned long SyncIoctl(unsigned number) {
  return _IOWR(kDrmIoctlType, number, Argument);
}

inline constexpr auto kIoctlSyncobjCreate = SyncIoctl<DrmHandle>(0xbf);
inline constexpr auto kIoctlSyncobjDestroy = SyncIoctl<DrmHandle>(0xc0);
inline constexpr auto kIoctlSyncobjWait = SyncIoctl<SyncWait>(0xc3);
inline constexpr auto kIoctlSyncobjReset = SyncIoctl<SyncArray>(0xc4);
inline constexpr auto kIoctlSyncobjSignal = SyncIoctl<SyncArray>(0xc5);
inline constexpr auto kIoctlTimelineWait = SyncIoctl<TimelineWait>(0xca);
inline constexpr auto kIoctlTimelineQuery = SyncIoctl<TimelineArray>(0xcb);
inline constexpr auto kIoctlSyncobjTransfer = SyncIoctl<SyncTransfer>(0xcc);
inline constexpr auto kIoctlTimelineSignal = SyncIoctl<TimelineArray>(0xcd);
// The arguments of these are longer, and begin with the handle.
inline constexpr auto kIoctlSyncobjExport = SyncIoctl<DrmHandle>(0xc1);
inline constexpr auto kIoctlSyncobjEventfd = SyncIoctl<DrmHandle>(0xcf);

}  // namespace npud::amdxdna

#endif  // NPUD_COMMON_AMDXDNA_SYNC_H_
