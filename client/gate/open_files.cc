#include "client/gate/open_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <string_view>

#include "client/gate/system.h"

namespace npud::gate {
namespace {

// F_DUPFD_QUERY, from Linux 6.10.
constexpr int kDupfdQuery = 1027;
// Without /proc, or a descriptor to read it with, this many are tried.
constexpr int kGuesses = 1024;

}  // namespace

bool IsSameOpenFile(int a, int b) {
  const Inode inode = Inode::Of(a);
  if (inode == Inode() || inode != Inode::Of(b)) return false;
  if (const long same = syscall(SYS_fcntl, a, kDupfdQuery, b); same >= 0) {
    return same == 1;
  }
  const auto self = static_cast<pid_t>(syscall(SYS_gettid));
  return syscall(SYS_kcmp, self, self, KCMP_FILE, a, b) <= 0;
}

bool ClosesOnExec(int fd) {
  return (syscall(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC) != 0;
}

Descriptors::Descriptors()
    : folder_(
          static_cast<int>(syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd",
                                   O_RDONLY | O_DIRECTORY | O_CLOEXEC))) {}

Descriptors::~Descriptors() {
  if (folder_ >= 0) CloseOwn(folder_);
}

int Descriptors::Next() {
  if (folder_ < 0) return guess_ < kGuesses ? guess_++ : -1;
  while (true) {
    if (offset_ == size_) {
      const long size =
          syscall(SYS_getdents64, folder_, entries_, sizeof(entries_));
      if (size <= 0) return -1;
      offset_ = 0;
      size_ = size;
    }
    const auto* entry = reinterpret_cast<const dirent64*>(entries_ + offset_);
    offset_ += entry->d_reclen;
    const std::string_view name = entry->d_name;
    int fd = -1;
    std::from_chars(name.begin(), name.end(), fd);
    if (fd >= 0) return fd;
  }
}

}  // namespace npud::gate
