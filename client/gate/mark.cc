#include "client/gate/mark.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "client/gate/settings.h"
#include "client/gate/system.h"

namespace npud::gate {
namespace {

void* MapUninherited(int fd, size_t size, int protection, int flags) {
  void* mapping = mmap(nullptr, size, protection, flags, fd, 0);
  if (mapping == MAP_FAILED) return nullptr;
  madvise(mapping, size, MADV_DONTFORK);
  return mapping;
}

}  // namespace

MarksFile::MarksFile() {
  const auto& socket = StartupSettings().socket;
  char path[sizeof(socket) + sizeof(kMarksSuffix)];
  std::ranges::copy(kMarksSuffix, std::ranges::copy(GetText(socket), path).out);
  fd_ = static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

MarksFile::~MarksFile() {
  if (is_open()) CloseOwn(fd_);
}

uint32_t* MarksFile::MapBells() const {
  if (lseek(fd_, 0, SEEK_END) < kBellBytes) return nullptr;
  return static_cast<uint32_t*>(
      MapUninherited(fd_, kBellBytes, PROT_READ, MAP_SHARED));
}

Mark::Mark(uint64_t id, Marked what) {
  const MarksFile file;
  const struct flock lock = LockFor(id, what, F_RDLCK);
  if (syscall(SYS_fcntl, file.fd(), F_OFD_SETLK, &lock) == 0)
    mapping_ = MapUninherited(file.fd(), 1, PROT_NONE, MAP_PRIVATE);
}

void Mark::Clear(void* released) {
  if (released != nullptr) munmap(released, 1);
}

}  // namespace npud::gate
