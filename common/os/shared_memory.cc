#include "common/os/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/file.h"

namespace npud {
namespace {

constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

size_t PageSize() { return static_cast<size_t>(getpagesize()); }

// Whole pages for `size` bytes, and the two guard pages.
size_t GuardedSize(size_t size) {
  return (size + PageSize() - 1) / PageSize() * PageSize() + 2 * PageSize();
}

absl::StatusOr<UniqueFd> CreateMemfd(const char* name) {
  UniqueFd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (fd.valid()) return fd;
  return ErrnoError(
      errno, errno == EMFILE
                 ? "cannot create shared memory until some buffers are freed"
                 : "cannot create shared memory");
}

}  // namespace

absl::StatusOr<UniqueFd> CreateSharedMemory(uint64_t size) {
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, CreateMemfd("npud-buffer"));
  if (ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, kSizeSeals) != 0) {
    const int error = errno;
    return ErrnoError(
        error, absl::StrCat("cannot create a buffer of ", FormatBytes(size)));
  }
  return fd;
}

absl::StatusOr<UniqueFd> CreateSealedCopy(std::string_view bytes) {
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, CreateMemfd("npud-artifact"));
  NPUD_RETURN_IF_ERROR(WriteAll(fd.get(), bytes));
  if (fcntl(fd.get(), F_ADD_SEALS, kSizeSeals | F_SEAL_WRITE) != 0) {
    return ErrnoError(errno, "cannot seal shared memory");
  }
  return fd;
}

absl::StatusOr<uint64_t> CheckSharedMemory(int untrusted_fd) {
  // Seals come first: unlike fstat, asking for them never waits on a file
  // system that the sender controls.
  const int seals = fcntl(untrusted_fd, F_GET_SEALS);
  struct statfs system;
  if (seals < 0 || fstatfs(untrusted_fd, &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    return absl::InvalidArgumentError(
        "a buffer must be a memfd of ordinary pages: create it with "
        "memfd_create(MFD_ALLOW_SEALING)");
  }
  if (constexpr int kNeeded = F_SEAL_SHRINK | F_SEAL_SEAL;
      (seals & kNeeded) != kNeeded) {
    return absl::InvalidArgumentError(
        "the buffer's memfd could still shrink or be sealed further: add "
        "F_SEAL_SHRINK and F_SEAL_SEAL");
  }
  if ((seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) != 0 ||
      (fcntl(untrusted_fd, F_GETFL) & O_ACCMODE) != O_RDWR) {
    return absl::InvalidArgumentError(
        "the buffer's memfd is not writable, which the driver needs even for "
        "inputs: send it read-write and without F_SEAL_WRITE");
  }
  struct stat info;
  if (fstat(untrusted_fd, &info) != 0) {
    return ErrnoError(errno, "cannot read the buffer's size");
  }
  return static_cast<uint64_t>(info.st_size);
}

// The lock lasts until the last descriptor and mapping of this opening is gone.
UniqueFd Lend(int memfd) {
  const std::string path = absl::StrCat("/proc/self/fd/", memfd);
  UniqueFd lent(open(path.c_str(), O_RDWR | O_CLOEXEC));
  struct flock lock = {.l_type = F_RDLCK};
  if (lent.valid()) fcntl(lent.get(), F_OFD_SETLK, &lock);
  return lent;
}

bool IsLent(int memfd) {
  struct flock lock = {.l_type = F_WRLCK};
  return fcntl(memfd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

absl::StatusOr<Mapping> Mapping::Create(int fd, size_t size, Access access) {
  if (size == 0) return Mapping();
  const auto failure = [size](int error) {
    return ErrnoError(error, absl::StrCat("cannot map ", FormatBytes(size)));
  };
  if (size > SIZE_MAX / 2) return failure(ENOMEM);
  void* reserved = mmap(nullptr, GuardedSize(size), PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return failure(errno);
  Mapping mapping({static_cast<std::byte*>(reserved) + PageSize(), size});
  const bool writable = access == Access::kReadWrite;
  // Older kernels refuse any shared mapping of a write-sealed memfd.
  if (mmap(mapping.bytes_.data(), size, PROT_READ | (writable ? PROT_WRITE : 0),
           MAP_FIXED | (writable ? MAP_SHARED : MAP_PRIVATE), fd,
           0) == MAP_FAILED) {
    return failure(errno);
  }
  return mapping;
}

Mapping::~Mapping() {
  if (bytes_.empty()) return;
  munmap(bytes_.data() - PageSize(), GuardedSize(bytes_.size()));
}

}  // namespace npud
