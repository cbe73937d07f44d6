#include "client/cpp/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>

#include "common/base/status_macros.h"
#include "common/os/file.h"
#include "common/os/lock.h"
#include "common/os/shared_memory.h"

namespace npud::client {

UniqueFd Keep(UniqueFd memfd) {
  static constinit Mutex mutex;
  const Locked lock(mutex);
  rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
      static_cast<rlim_t>(memfd.get()) < limit.rlim_cur / 2) {
    return memfd;
  }
  // A descriptor stays valid when the limit falls below it again.
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) != 0) return {};
  UniqueFd beyond(
      fcntl(memfd.get(), F_DUPFD_CLOEXEC, static_cast<int>(limit.rlim_cur)));
  setrlimit(RLIMIT_NOFILE, &limit);
  return beyond;
}

absl::StatusOr<UniqueFd> Rehouse(std::span<std::byte> mapping) {
  NPUD_ASSIGN_OR_RETURN(UniqueFd memfd, CreateSharedMemory(mapping.size()));
  NPUD_RETURN_IF_ERROR(WriteAll(
      memfd.get(),
      {reinterpret_cast<const char*>(mapping.data()), mapping.size()}));
  if (mmap(mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
           MAP_FIXED | MAP_SHARED, memfd.get(), 0) == MAP_FAILED) {
    return absl::ErrnoToStatus(errno, "cannot map a buffer again");
  }
  return memfd;
}

}  // namespace npud::client
