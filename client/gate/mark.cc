#include "client/gate/mark.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "client/gate/settings.h"
#include "client/gate/system.h"

namespace npud::gate {

Mark::Mark(uint64_t id, Marked what) {
  const auto& socket = StartupSettings().socket;
  char path[sizeof(socket) + sizeof(kMarksSuffix)];
  std::ranges::copy(kMarksSuffix, std::ranges::copy(GetText(socket), path).out);
  const auto fd = static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (fd < 0) return;
  const struct flock lock = LockFor(id, what, F_RDLCK);
  if (syscall(SYS_fcntl, fd, F_OFD_SETLK, &lock) == 0) {
    void* mapping = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (mapping != MAP_FAILED) {
      mapping_ = mapping;
      madvise(mapping, 1, MADV_DONTFORK);
    }
  }
  CloseOwn(fd);
}

void Mark::Clear(void* released) {
  if (released != nullptr) munmap(released, 1);
}

}  // namespace npud::gate
