// Questions for the amdxdna driver that XRT has no public call for. Needs only
// libc. Each one wakes the NPU and waits for any context creation in progress.
//
// `call` is `ioctl`, or anything that can be called like it.

#ifndef NPUD_COMMON_AMDXDNA_QUERY_H_
#define NPUD_COMMON_AMDXDNA_QUERY_H_

#include <cerrno>
#include <cstdint>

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
Answer<T> QueryInfo(Ioctl&& call, int fd, InfoParam param) {
  Answer<T> answer;
  GetInfo request{param, sizeof(T), reinterpret_cast<uintptr_t>(&answer.value)};
  do {
    answer.error = call(fd, kIoctlGetInfo, &request) == 0 ? 0 : errno;
  } while (answer.error == EINTR);
  return answer;
}

template <typename Ioctl>
Answer<ContextUsage> QueryContextUsage(Ioctl&& call, int fd) {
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

}  // namespace npud::amdxdna

#endif  // NPUD_COMMON_AMDXDNA_QUERY_H_
