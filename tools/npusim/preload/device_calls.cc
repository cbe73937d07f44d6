// The calls that reach the driver, or the state of the simulated machine.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "common/amdxdna/abi.h"
#include "common/os/unique_fd.h"
#include "tools/npusim/driver/driver.h"
#include "tools/npusim/model/tokens.h"
#include "tools/npusim/preload/interpose.h"
#include "tools/npusim/preload/machine.h"

namespace npud::sim {
namespace {

// Returns 0 or, with errno set, -1.
template <typename Call>
int CallDriver(Call call) {
  const int saved_errno = errno;
  int error = ENODEV;
  try {
    if (SharedDevice* device = AttachedDevice()) error = call(*device);
  } catch (const std::bad_alloc&) {
    error = ENOMEM;
  }
  errno = error != 0 ? error : saved_errno;
  return error != 0 ? -1 : 0;
}

// The open file of the device that `path` is the fdinfo of.
std::optional<Token> DescribedFile(const char* path) {
  constexpr std::string_view kFolder = "/proc/self/fdinfo/";
  const std::string_view text = path != nullptr ? path : "";
  int fd = -1;
  if (text.starts_with(kFolder))
    std::from_chars(text.begin() + kFolder.size(), text.end(), fd);
  return fd >= 0 && AttachedDevice() != nullptr ? FileToken(fd) : std::nullopt;
}

// Takes the kernel's fdinfo, and returns a copy with the driver's lines.
int AddFileInfo(UniqueFd real, Token file) {
  if (!real.valid()) return -1;
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(read(real.get(), text.data(), text.size()), 0));
  text += DriverFileInfo(*AttachedDevice(), file);
  UniqueFd copy(memfd_create("fdinfo", MFD_CLOEXEC));
  return pwrite(copy.get(), text.data(), text.size(), 0) < 0 ? -1
                                                             : copy.Release();
}

// `open_real` takes a path and flags.
template <typename Open>
int OpenPath(const char* path, int flags, Open open_real) {
  if (const std::optional<Token> file = DescribedFile(path))
    return AddFileInfo(UniqueFd(open_real(path, flags)), *file);
  const RealPath real(path);
  if (!real.is_node() || (flags & (O_PATH | O_DIRECTORY | O_EXCL))) {
    return open_real(real.get(), flags);
  }
  UniqueFd fd(
      open_real(real.get(), O_RDWR | (flags & (O_CLOEXEC | O_NONBLOCK))));
  if (!fd.valid()) return -1;
  const int result = CallDriver(
      [&](SharedDevice& device) { return DriverOpen(device, fd.get()); });
  return result == 0 ? fd.Release() : -1;
}

template <typename Fopen>
FILE* OpenStream(const char* path, const char* mode, Fopen fopen_real) {
  const RealPath real(path);
  if (!real.is_node()) return fopen_real(real.get(), mode);
  UniqueFd fd(open(path, O_RDWR | (std::strchr(mode, 'e') ? O_CLOEXEC : 0)));
  FILE* stream = fd.valid() ? fdopen(fd.get(), "r+") : nullptr;
  if (stream != nullptr) static_cast<void>(fd.Release());
  return stream;
}

// Allocators call these, and looking a symbol up may allocate, so they look
// nothing up themselves.
decltype(&mmap) next_mmap = nullptr;
decltype(&clock_gettime) next_clock = nullptr;

__attribute__((constructor)) void FindNext() {
  next_clock = reinterpret_cast<decltype(&clock_gettime)>(
      dlsym(RTLD_NEXT, "clock_gettime"));
  next_mmap = reinterpret_cast<decltype(&mmap)>(dlsym(RTLD_NEXT, "mmap"));
}

void* Map(void* address, size_t length, int protection, int flags, int fd,
          off_t offset) {
  // A buffer's offset is never small.
  if (offset > UINT32_MAX && !(flags & MAP_ANONYMOUS)) {
    if (const auto file = FileToken(fd)) {
      const int result = CallDriver([&](SharedDevice& device) {
        return DriverMmap(device, *file, address, length, protection, flags,
                          offset);
      });
      return result == 0 ? address : MAP_FAILED;
    }
  }
  if (next_mmap != nullptr) {
    return next_mmap(address, length, protection, flags, fd, offset);
  }
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, length, protection, flags, fd, offset));
}

}  // namespace

// The mode is garbage if the caller passed none, and then nothing reads it.
#define LAST_ARGUMENT(type, after)           \
  va_list arguments;                         \
  va_start(arguments, after);                \
  const auto last = va_arg(arguments, type); \
  va_end(arguments)

#define INTERPOSE_OPEN(suffix)                                                 \
  INTERPOSE(int, open##suffix, const char* path, int flags, ...) {             \
    LAST_ARGUMENT(mode_t, flags);                                              \
    return OpenPath(path, flags, [&](const char* real, int how) {              \
      return NEXT(open##suffix)(real, how, last);                              \
    });                                                                        \
  }                                                                            \
  INTERPOSE(int, openat##suffix, int at, const char* path, int flags, ...) {   \
    LAST_ARGUMENT(mode_t, flags);                                              \
    return OpenPath(path, flags, [&](const char* real, int how) {              \
      return NEXT(openat##suffix)(at, real, how, last);                        \
    });                                                                        \
  }                                                                            \
  INTERPOSE(int, __open##suffix##_2, const char* path, int flags) {            \
    return OpenPath(path, flags, NEXT(__open##suffix##_2));                    \
  }                                                                            \
  INTERPOSE(int, __openat##suffix##_2, int at, const char* path, int flags) {  \
    return OpenPath(path, flags, [&](const char* real, int how) {              \
      return NEXT(__openat##suffix##_2)(at, real, how);                        \
    });                                                                        \
  }                                                                            \
  INTERPOSE(FILE*, fopen##suffix, const char* path, const char* mode) {        \
    return OpenStream(path, mode, NEXT(fopen##suffix));                        \
  }                                                                            \
  INTERPOSE(void*, mmap##suffix, void* address, size_t length, int protection, \
            int flags, int fd, off_t offset) {                                 \
    return Map(address, length, protection, flags, fd, offset);                \
  }

INTERPOSE_OPEN()
INTERPOSE_OPEN(64)

INTERPOSE(int, clock_gettime, clockid_t clock, timespec* time) {
  const int result =
      next_clock != nullptr
          ? next_clock(clock, time)
          : static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  if (result == 0 && clock == CLOCK_BOOTTIME) {
    if (SharedDevice* device = AttachedDevice())
      time->tv_sec += 60 * device->sleeps();
  }
  return result;
}

// The simulated limit decides, since the host's is usually too low for an NPU.
INTERPOSE(int, mlock2, const void* address, size_t length, unsigned flags) {
  return CallDriver([&](SharedDevice& device) {
    if (const int error = DriverLock(device, length)) return error;
    return NEXT(mlock2)(address, length, flags) == 0 || errno != EINVAL
               ? 0
               : EINVAL;
  });
}

INTERPOSE(int, close, int fd) {
  BeforeClose(fd);
  return NEXT(close)(fd);
}

INTERPOSE(int, ioctl, int fd, unsigned long request, ...) {
  LAST_ARGUMENT(void*, request);
  if (_IOC_TYPE(request) == amdxdna::kDrmIoctlType) {
    if (const auto file = FileToken(fd)) {
      return CallDriver([&](SharedDevice& device) {
        return DriverIoctl(device, *file, fd, request, last);
      });
    }
  }
  return NEXT(ioctl)(fd, request, last);
}

}  // namespace npud::sim
