#include "tools/npuctl/control/device_users.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/device/device.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace npud::npuctl {
namespace {

namespace fs = std::filesystem;

// By the device's number, since a container has a node of its own.
bool IsSameDevice(const fs::path& file, const std::string& node) {
  struct stat theirs, ours;
  return stat(file.c_str(), &theirs) == 0 && S_ISCHR(theirs.st_mode) &&
         stat(node.c_str(), &ours) == 0 && theirs.st_rdev == ours.st_rdev;
}

// Sets `error` if the process cannot be looked at.
bool Uses(const fs::path& process, const Device& device,
          std::error_code& error) {
  for (fs::directory_iterator fd(process / "fd", error), end;
       !error && fd != end; fd.increment(error)) {
    if (IsSameDevice(fd->path(), device.node)) return true;
  }
  // A mapping keeps the file open too.
  return absl::StrContains(ReadFile(process / "maps", 1 << 26).value_or(""),
                           " " + device.node + "\n");
}

}  // namespace

DeviceUsers FindDeviceUsers(std::span<const uint32_t> known) {
  DeviceUsers users;
  const auto add = [&](uint32_t pid) {
    users.names[pid] = Attribute(absl::StrCat("/proc/", pid, "/comm"));
  };
  for (const uint32_t pid : known) add(pid);
  const std::vector<Device> devices = ListDevices();
  for (const pid_t pid : ListProcesses()) {
    std::error_code hidden;
    if (std::ranges::any_of(devices, [&](const Device& device) {
          return Uses(absl::StrCat("/proc/", pid), device, hidden);
        }))
      add(pid);
    users.incomplete |= hidden == std::errc::permission_denied;
  }
  const std::string references = Attribute("/sys/module/amdxdna/refcnt");
  users.incomplete &= !references.empty() && references != "0";
  return users;
}

}  // namespace npud::npuctl
