#include "common/os/stopping_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/time/clock.h"

namespace npud {
namespace {

constexpr char kSuffix[] = ".stopping";

}  // namespace

void TouchStoppingFile(const std::string& socket) {
  const std::string path = socket + kSuffix;
  if (utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) != 0) {
    mknod(path.c_str(), S_IFREG | 0600, 0);
  }
}

absl::Duration StoppingFileAge(const std::string& socket) {
  struct stat info;
  if (lstat((socket + kSuffix).c_str(), &info) != 0)
    return absl::InfiniteDuration();
  // The clock may have been set back since.
  return absl::AbsDuration(absl::Now() - absl::TimeFromTimespec(info.st_mtim));
}

}  // namespace npud
