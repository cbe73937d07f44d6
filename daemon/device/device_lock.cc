#include "daemon/device/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/file.h"

namespace npud::daemon {
namespace {

std::string DescribeOwner(int fd) {
  struct flock probe = {.l_type = F_WRLCK};
  if (fcntl(fd, F_GETLK, &probe) != 0 || probe.l_type == F_UNLCK ||
      probe.l_pid <= 0) {
    return "another npud, which is starting or in another container";
  }
  std::string command =
      ReadFile(absl::StrCat("/proc/", probe.l_pid, "/cmdline"), 1 << 20)
          .value_or("npud");
  std::ranges::replace(command, '\0', ' ');
  absl::StripAsciiWhitespace(&command);
  return absl::StrCat("pid ", probe.l_pid, " (", Printable(command, 200), ")");
}

}  // namespace

absl::StatusOr<UniqueFd> LockDevice(const Device& device) {
  UniqueFd fd(open(device.sysfs.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (fd.valid() && flock(fd.get(), LOCK_EX | LOCK_NB) == 0) {
    // flock excludes but has no owner; this shared lock tells who holds it.
    const struct flock signature = {.l_type = F_RDLCK};
    fcntl(fd.get(), F_SETLK, &signature);
    return fd;
  }
  if (const int error = errno; error != EWOULDBLOCK) {
    return ErrnoError(error, "cannot lock " + device.sysfs.string());
  }
  return absl::AlreadyExistsError(
      absl::StrCat("the NPU at ", device.pci_address, " is owned by ",
                   DescribeOwner(fd.get()), "; use that one or stop it first"));
}

}  // namespace npud::daemon
