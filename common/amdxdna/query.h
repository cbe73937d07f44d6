// Questions for the amdxdna driver that XRT has no public call for. Needs only
// libc. Each one wakes the NPU and waits for any context creation in progress.
//
// `call` is `ioctl`, or anything that can be called like it.

#ifndef NPUD_COMMON_AMDXDNA_QUERY_H_
#define NPUD_COMMON_AMDXDNA_QUERY_H_

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string_view>

#include "common/amdxdna/abi.h"

namespace npud::amdxdna {

// The driver's answer, or the errno that it gave instead.
template <typename T>
struct Answer {
  T value{};
  int error = 0;

  bool ok() const { return error == 0; }
  // The driver is too old to know the question.
  bool unsupported() const { return error == EOPNOTSUPP; }
};

struct ContextUsage {
  uint32_t limit;
  uint32_t used;  // By all users. The out-of-tree driver omits idle contexts.
};

struct ArrayShape {
  uint32_t columns;  // On npu1 this counts column 0, which few designs can use.
  uint32_t core_rows;
};

template <typename T, typename Ioctl>
Answer<T> QueryInfo(Ioctl&& call, int fd, InfoParam param,
                    const T& given = {}) {
  Answer<T> answer = {given};
  GetInfo request{param, sizeof(T), reinterpret_cast<uintptr_t>(&answer.value)};
  do {
    answer.error = call(fd, kIoctlGetInfo, &request) == 0 ? 0 : errno;
  } while (answer.error == EINTR);
  return answer;
}

// Whether the driver's interface is at least version 0.`minor`. It costs
// nothing to ask, whereas the kernel logs an error for each question that it
// refuses.
template <typename Ioctl>
bool HasVersion(Ioctl&& call, int fd, int minor) {
  DrmVersion version = {};
  return call(fd, kIoctlVersion, &version) != 0 || version.major > 0 ||
         version.minor >= minor;
}

// Other DRM drivers give amdxdna's request numbers other meanings.
template <typename Ioctl>
bool IsAmdxdna(Ioctl&& call, int fd) {
  constexpr std::string_view kPrefix = "amdxdna";
  char name[kPrefix.size()] = {};
  DrmVersion version = {.name = {sizeof(name), name}};
  return call(fd, kIoctlVersion, &version) == 0 &&
         std::string_view(name, sizeof(name)) == kPrefix;
}

inline constexpr int kResourceInfoVersion = 4;
inline constexpr int kFullElfVersion = 6;

template <typename Ioctl>
Answer<ContextUsage> QueryContextUsage(Ioctl&& call, int fd) {
  if (!HasVersion(call, fd, kResourceInfoVersion)) return {.error = EOPNOTSUPP};
  const auto info = QueryInfo<ResourceInfo>(call, fd, kQueryResourceInfo);
  return {{static_cast<uint32_t>(info.value.npu_task_max),
           static_cast<uint32_t>(info.value.npu_task_curr)},
          info.error};
}

template <typename Ioctl>
Answer<ArrayShape> QueryArrayShape(Ioctl&& call, int fd) {
  const auto info = QueryInfo<AieMetadata>(call, fd, kQueryAieMetadata);
  return {{info.value.cols, info.value.core.row_count}, info.error};
}

// Drivers disagree on the size that they write back, so it ends at a pid of 0.
struct ContextList {
  HwctxSummary records[64];

  const HwctxSummary* begin() const { return records; }
  const HwctxSummary* end() const {
    return std::ranges::find(records, 0, &HwctxSummary::pid);
  }
};

// The staging driver leaves out other users' contexts.
template <typename Ioctl>
Answer<ContextList> ListContexts(Ioctl&& call, int fd) {
  return QueryInfo<ContextList>(call, fd, kQueryHwContexts);
}

// Asks for the columns' status, which only the firmware knows, and returns 0 or
// the errno. Silent firmware gives ETIME once, after 5 s, and then ENODEV.
template <typename Ioctl>
int PingFirmware(Ioctl&& call, int fd) {
  const auto shape = QueryInfo<AieMetadata>(call, fd, kQueryAieMetadata);
  if (!shape.ok()) return shape.error;
  const uint32_t size = shape.value.col_size * shape.value.cols;
  // Not from the heap, which the gate must leave alone.
  void* buffer = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED) return errno;
  const AieStatus status = {reinterpret_cast<uintptr_t>(buffer), size};
  const int error = QueryInfo(call, fd, kQueryAieStatus, status).error;
  munmap(buffer, size);
  return error;
}

constexpr bool IsSilence(int ping_error) {
  return ping_error == ETIME || ping_error == ENODEV;
}

}  // namespace npud::amdxdna

#endif  // NPUD_COMMON_AMDXDNA_QUERY_H_
