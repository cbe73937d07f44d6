// The folder that holds a simulated device; see model/layout.h.

#ifndef NPUD_TOOLS_NPUSIM_LAUNCHER_STATE_FOLDER_H_
#define NPUD_TOOLS_NPUSIM_LAUNCHER_STATE_FOLDER_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "tools/npusim/launcher/keys.h"
#include "tools/npusim/model/shared_device.h"

namespace npud::sim {

// A new folder that others may read, removed along with this object.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Create(
      const std::filesystem::path& parent);

  TemporaryFolder(TemporaryFolder&& other) noexcept;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path);

  std::filesystem::path path_;
};

struct Machine {
  std::filesystem::path root;
  SharedDevice::Mapping device;
};

// Joins the device in `folder`, making both if need be, and applies `request`.
// Any number of processes and users may do so at once.
absl::StatusOr<Machine> Join(const std::filesystem::path& folder,
                             const Request& request);

// What the device has counted since it was made, as JSON.
std::string Report(const Machine& machine);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_LAUNCHER_STATE_FOLDER_H_
