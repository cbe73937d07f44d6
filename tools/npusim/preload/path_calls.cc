// The calls that only look at files. They see the device's part of /dev and
// /sys, and a character device where the node's file is.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <climits>
#include <cstring>
#include <string_view>

#include "common/amdxdna/abi.h"
#include "tools/npusim/preload/interpose.h"
#include "tools/npusim/preload/machine.h"

namespace npud::sim {
namespace {

constexpr mode_t kApparentMode = S_IFCHR | 0666;

int Disguise(int result, struct stat* info) {
  if (result == 0 && IsNode(info->st_mode, info->st_dev, info->st_ino)) {
    info->st_mode = kApparentMode;
    info->st_rdev = makedev(amdxdna::kAccelMajor, 0);
    info->st_size = 0;
  }
  return result;
}

char* Disguise(char* resolved) {
  if (resolved != nullptr) {
    const std::string_view apparent = ApparentPath(resolved);
    std::memmove(resolved, apparent.data(), apparent.size() + 1);
  }
  return resolved;
}

// XRT finds its plug-ins by listing their folder.
bool IsHidden(const dirent* entry) {
  if (entry == nullptr ||
      !std::string_view(entry->d_name).starts_with("libxrt_driver_xdna.")) {
    return false;
  }
  SharedDevice* device = AttachedDevice();
  return device != nullptr && !device->settings().plugin;
}

}  // namespace

// On 64-bit systems the two forms of each structure are the same. The __xstat
// family serves programs that were built against glibc before 2.33.
#define INTERPOSE_STAT(suffix)                                                 \
  INTERPOSE(int, stat##suffix, const char* path, struct stat* info) {          \
    return Disguise(NEXT(stat##suffix)(RealPath(path).get(), info), info);     \
  }                                                                            \
  INTERPOSE(int, lstat##suffix, const char* path, struct stat* info) {         \
    return Disguise(NEXT(lstat##suffix)(RealPath(path).get(), info), info);    \
  }                                                                            \
  INTERPOSE(int, fstat##suffix, int fd, struct stat* info) {                   \
    return Disguise(NEXT(fstat##suffix)(fd, info), info);                      \
  }                                                                            \
  INTERPOSE(int, fstatat##suffix, int at, const char* path, struct stat* info, \
            int flags) {                                                       \
    return Disguise(                                                           \
        NEXT(fstatat##suffix)(at, RealPath(path).get(), info, flags), info);   \
  }                                                                            \
  INTERPOSE(int, __xstat##suffix, int, const char* path, struct stat* info) {  \
    return Sim_stat##suffix(path, info);                                       \
  }                                                                            \
  INTERPOSE(int, __lxstat##suffix, int, const char* path, struct stat* info) { \
    return Sim_lstat##suffix(path, info);                                      \
  }                                                                            \
  INTERPOSE(int, __fxstat##suffix, int, int fd, struct stat* info) {           \
    return Sim_fstat##suffix(fd, info);                                        \
  }                                                                            \
  INTERPOSE(int, __fxstatat##suffix, int, int at, const char* path,            \
            struct stat* info, int flags) {                                    \
    return Sim_fstatat##suffix(at, path, info, flags);                         \
  }                                                                            \
  INTERPOSE(int, scandir##suffix, const char* path, void* names, void* filter, \
            void* compare) {                                                   \
    return NEXT(scandir##suffix)(RealPath(path).get(), names, filter,          \
                                 compare);                                     \
  }

INTERPOSE_STAT()
INTERPOSE_STAT(64)

INTERPOSE(int, statx, int at, const char* path, int flags, unsigned mask,
          struct statx* info) {
  const int result = NEXT(statx)(at, RealPath(path).get(), flags, mask, info);
  if (result == 0 &&
      IsNode(info->stx_mode, makedev(info->stx_dev_major, info->stx_dev_minor),
             info->stx_ino)) {
    info->stx_mode = kApparentMode;
    info->stx_rdev_major = amdxdna::kAccelMajor;
    info->stx_size = 0;
  }
  return result;
}

INTERPOSE(DIR*, opendir, const char* path) {
  return NEXT(opendir)(RealPath(path).get());
}

#define INTERPOSE_READDIR(name)                         \
  INTERPOSE(dirent*, name, DIR* folder) {               \
    dirent* entry = NEXT(name)(folder);                 \
    while (IsHidden(entry)) entry = NEXT(name)(folder); \
    return entry;                                       \
  }

INTERPOSE_READDIR(readdir)
INTERPOSE_READDIR(readdir64)

INTERPOSE(int, inotify_add_watch, int fd, const char* path, uint32_t mask) {
  return NEXT(inotify_add_watch)(fd, RealPath(path).get(), mask);
}

INTERPOSE(int, chdir, const char* path) {
  return NEXT(chdir)(RealPath(path).get());
}

#define INTERPOSE_ACCESS(name)                       \
  INTERPOSE(int, name, const char* path, int mode) { \
    return NEXT(name)(RealPath(path).get(), mode);   \
  }

INTERPOSE_ACCESS(access)
INTERPOSE_ACCESS(eaccess)
INTERPOSE_ACCESS(euidaccess)

INTERPOSE(int, faccessat, int at, const char* path, int mode, int flags) {
  return NEXT(faccessat)(at, RealPath(path).get(), mode, flags);
}

// `ls -l` asks for these.
#define INTERPOSE_XATTR(prefix)                                             \
  INTERPOSE(ssize_t, prefix##getxattr, const char* path, const char* name,  \
            void* value, size_t size) {                                     \
    return NEXT(prefix##getxattr)(RealPath(path).get(), name, value, size); \
  }                                                                         \
  INTERPOSE(ssize_t, prefix##listxattr, const char* path, char* list,       \
            size_t size) {                                                  \
    return NEXT(prefix##listxattr)(RealPath(path).get(), list, size);       \
  }

INTERPOSE_XATTR()
INTERPOSE_XATTR(l)

// Links in /proc name the real files, which are longer than the apparent ones.
INTERPOSE(ssize_t, readlinkat, int at, const char* path, char* buffer,
          size_t size) {
  char target[PATH_MAX];
  const ssize_t length = NEXT(readlinkat)(at, RealPath(path).get(), target,
                                          size == 0 ? 0 : sizeof(target));
  if (length < 0) return length;
  return ApparentPath(std::string_view(target, length)).copy(buffer, size);
}

INTERPOSE(ssize_t, readlink, const char* path, char* buffer, size_t size) {
  return Sim_readlinkat(AT_FDCWD, path, buffer, size);
}

INTERPOSE(ssize_t, __readlinkat_chk, int at, const char* path, char* buffer,
          size_t size, size_t room) {
  return size > room ? NEXT(__readlinkat_chk)(at, path, buffer, size, room)
                     : Sim_readlinkat(at, path, buffer, size);
}

INTERPOSE(ssize_t, __readlink_chk, const char* path, char* buffer, size_t size,
          size_t room) {
  return Sim___readlinkat_chk(AT_FDCWD, path, buffer, size, room);
}

INTERPOSE(char*, __realpath_chk, const char* path, char* resolved,
          size_t room) {
  return Disguise(NEXT(__realpath_chk)(RealPath(path).get(), resolved, room));
}

// Through the checked form, because `dlsym` may find a version of `realpath`
// that refuses a null buffer.
INTERPOSE(char*, realpath, const char* path, char* resolved) {
  return Sim___realpath_chk(path, resolved, PATH_MAX);
}

INTERPOSE(char*, canonicalize_file_name, const char* path) {
  return Sim_realpath(path, nullptr);
}

}  // namespace npud::sim
