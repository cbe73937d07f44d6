#include "tools/npuctl/status/devices.h"

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/device/device.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/terminal.h"

namespace npud {

int ShowDevices(const DevicesOptions& options) {
  using Json = nlohmann::ordered_json;
  using npuctl::OrDash;
  Json list = Json::array();
  npuctl::Table rows = {{"INDEX", "ADDRESS", "NODE", "GENERATION", "CONTEXTS",
                         "FIRMWARE", "POWER", "NAME"}};
  for (const Device& device : ListDevices()) {
    const absl::StatusOr<Device> part = Classify(device);
    const std::string generation =
        part.ok() ? GenerationName(part->generation) : "";
    const int limit = part.ok() ? part->context_limit : 0;
    const std::string firmware = Attribute(device.sysfs / "fw_version");
    const std::string power = Attribute(device.sysfs / "power/runtime_status");
    const std::string problem(part.status().message());
    rows.push_back({absl::StrCat(list.size()), device.pci_address, device.node,
                    OrDash(generation), OrDash(limit), OrDash(firmware),
                    OrDash(power),
                    device.name + (device.simulated ? " (simulated)" : "")});
    if (!part.ok()) rows.push_back({"", problem});
    list.push_back({{"index", list.size()},
                    {"pci_address", device.pci_address},
                    {"node", device.node},
                    {"generation", generation},
                    {"contexts", limit},
                    {"firmware", firmware},
                    {"power", power},
                    {"name", device.name},
                    {"simulated", device.simulated},
                    {"problem", problem}});
  }
  std::string text = list.empty() ? "" : npuctl::FormatTable(rows);
  if (options.json) {
    text = Json{{"devices", list}}.dump(2, ' ', false,
                                        Json::error_handler_t::replace) +
           "\n";
  }
  const int code = npuctl::Print(text);
  return list.empty() ? npuctl::Fail(FindDevice("").status()) : code;
}

}  // namespace npud
