#include "tools/npusim/preload/machine.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "tools/npusim/model/layout.h"

namespace npud::sim {
namespace {

constexpr std::string_view kOwnedPaths[] = {
    kNodeFolder,  kDeviceFolder, kBusLink,     kDriverFolder,
    kClassFolder, kNumberLink,   kModuleFolder};

class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  const int saved_ = errno;
};

constinit std::atomic<const char*> root_path = nullptr;
constinit std::atomic<SharedDevice*> attached = nullptr;
constinit std::atomic<dev_t> node_device = 0;
constinit std::atomic<ino_t> node_inode = 0;

std::string_view Root() {
  if (root_path == nullptr) root_path = std::getenv(kRootVariable);
  return root_path == nullptr ? "" : root_path.load();
}

// A program may later clear its environment, or overwrite it with its title.
__attribute__((constructor)) void KeepRoot() {
  if (!Root().empty()) root_path = strdup(root_path);
}

// Bypasses the interposers.
bool RawStat(const std::string& path, struct stat& info) {
  return syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &info, 0) == 0;
}

void FindNode() {
  struct stat info;
  if (node_inode == 0 && RawStat(std::string(Root()) + kNodePath, info)) {
    node_device = info.st_dev;
    node_inode = info.st_ino;
  }
}

// Drops repeated slashes and "." from an absolute path.
std::string Normalize(std::string_view path) {
  std::string normal;
  while (!path.empty()) {
    const std::string_view part = path.substr(0, path.find('/', 1));
    if (part != "/" && part != "/.") normal += part;
    path.remove_prefix(part.size());
  }
  return normal;
}

bool Within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/');
}

bool Exists(std::string_view owned, const Settings& settings) {
  return settings.present &&
         (settings.firmware || Within(owned, kModuleFolder)) &&
         (settings.iommu || owned.find("/iommu_group") == owned.npos);
}

bool MayBeOwned(const char* path) {
  if (path == nullptr || path[0] != '/') return false;
  const std::string_view rest = path + std::strspn(path, "/");
  return Within(rest, "sys") ||
         (Within(rest, "dev") && rest.find("accel") != rest.npos);
}

}  // namespace

SharedDevice* AttachedDevice() {
  if (attached != nullptr || Root().empty()) return attached;
  const KeepErrno keep;
  FindNode();  // Now, while the process may still look at files.
  auto mapping =
      SharedDevice::Attach((std::string(Root()) + kStatePath).c_str());
  SharedDevice* none = nullptr;
  if (attached.compare_exchange_strong(none, mapping.get())) {
    return mapping.release();
  }
  return attached;
}

RealPath::RealPath(const char* path) : given_(path) {
  if (!MayBeOwned(path) || Root().empty()) return;
  const KeepErrno keep;
  const std::string normal = Normalize(path);
  struct stat info;
  if (std::ranges::any_of(kOwnedPaths,
                          [&](auto owned) { return Within(normal, owned); })) {
    SharedDevice* device = AttachedDevice();
    const bool present =
        device != nullptr && Exists(normal, device->settings());
    real_ = std::string(Root()) + (present ? "" : "/absent") + path;
    is_node_ = present && normal == kNodePath;
  } else if (std::ranges::any_of(
                 kOwnedPaths,
                 [&](auto owned) { return Within(owned, normal); }) &&
             !RawStat(normal, info)) {
    // A folder on the way to the device, which this machine lacks.
    real_ = std::string(Root()) + path;
  }
}

std::string_view ApparentPath(std::string_view real) {
  if (Root().empty() || !Within(real, Root())) return real;
  const std::string_view rest = real.substr(Root().size());
  return Within(rest, "/dev") || Within(rest, "/sys") ? rest : real;
}

bool IsNode(mode_t mode, dev_t device, ino_t inode) {
  if (mode != (S_IFREG | kNodeMode) || Root().empty()) return false;
  const KeepErrno keep;
  FindNode();
  return inode == node_inode && device == node_device;
}

}  // namespace npud::sim
