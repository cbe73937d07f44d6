#include "common/device/device.h"

#include <algorithm>
#include <array>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "common/os/file.h"

namespace npud {
namespace {

namespace fs = std::filesystem;

struct Part {
  std::string_view id;  // vendor:device:revision
  Generation generation;
  int context_limit;
};

constexpr std::array<Part, 4> kParts = {{
    {"1022:1502:00", Generation::kNpu1, 6},   // Phoenix, Hawk Point
    {"1022:17f0:10", Generation::kNpu2, 16},  // Strix
    {"1022:17f0:11", Generation::kNpu2, 16},  // Strix Halo
    {"1022:17f0:20", Generation::kNpu2, 16},  // Krackan
}};

// Sorted; empty if the folder is missing.
std::vector<std::string> List(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    names.push_back(it->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::string Attribute(const fs::path& path) {
  const std::string text = ReadFile(path, 1 << 16).value_or("");
  return Printable(
      std::string(absl::StripPrefix(absl::StripAsciiWhitespace(text), "0x")));
}

std::vector<Device> ListDevices(const fs::path& sysfs) {
  std::vector<Device> devices;
  for (const std::string& name : List(sysfs / "bus/pci/drivers/amdxdna")) {
    const fs::path folder = sysfs / "bus/pci/devices" / name;
    const std::vector<std::string> nodes = List(folder / "accel");
    if (nodes.empty()) continue;
    std::error_code ignored;
    devices.push_back({.pci_address = name,
                       .sysfs = folder,
                       .node = "/dev/accel/" + nodes.front(),
                       .name = Attribute(folder / "vbnv"),
                       .simulated = fs::exists(folder / "npusim", ignored)});
  }
  return devices;
}

absl::StatusOr<Device> Classify(Device device) {
  const std::string id = absl::StrCat(Attribute(device.sysfs / "vendor"), ":",
                                      Attribute(device.sysfs / "device"), ":",
                                      Attribute(device.sysfs / "revision"));
  const auto* part = std::ranges::find(kParts, id, &Part::id);
  if (part == kParts.end()) {
    return absl::UnimplementedError(absl::StrCat(
        "the NPU at ", device.pci_address, " has the unknown PCI id ", id, " (",
        device.name, "); npud supports Phoenix, Hawk Point, Strix, Strix Halo ",
        "and Krackan, and will not guess another part's limits"));
  }
  device.generation = part->generation;
  device.context_limit = part->context_limit;
  return device;
}

absl::StatusOr<Device> FindDevice(std::string_view selector,
                                  const fs::path& sysfs) {
  const std::vector<Device> devices = ListDevices(sysfs);
  if (devices.empty()) {
    return absl::NotFoundError(
        "no NPU is bound to the amdxdna driver; load it with `modprobe "
        "amdxdna`, or use a simulated one with `npusim -- npud`");
  }
  std::vector<std::string> choices;
  for (const Device& device : devices) {
    const std::string index = absl::StrCat(choices.size());
    if ((selector.empty() && devices.size() == 1) || selector == index ||
        selector == device.pci_address || selector == device.node) {
      return Classify(device);
    }
    choices.push_back(
        absl::StrCat(index, " (", device.pci_address, ", ", device.node, ")"));
  }
  return absl::NotFoundError(absl::StrCat(
      selector.empty() ? "there are several NPUs"
                       : "there is no NPU " + Quoted(selector),
      "; pass --device with one of: ", absl::StrJoin(choices, ", ")));
}

}  // namespace npud
