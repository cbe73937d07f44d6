#ifndef NPUD_TOOLS_DEVICE_PLUGIN_PLUGIN_H_
#define NPUD_TOOLS_DEVICE_PLUGIN_PLUGIN_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/os/unix_socket.h"
#include "tools/device_plugin/npud_watch.h"
#include "tools/device_plugin/offer.h"

namespace npud::device_plugin {

struct Options {
  int seats = 8;
  std::string plugin_dir = "/var/lib/kubelet/device-plugins";
  std::string socket = DaemonSocketPath();
  absl::Duration restart_grace = absl::Seconds(3);
};

// Writes a line to standard error.
void Say(const std::string& line);

// Keeps the kubelet's view of the NPU equal to npud's. Either may be away at
// any time, so nothing here is fatal: it says once what it waits for.
class Plugin {
 public:
  explicit Plugin(const Options& options);

  // Looks at npud and at the kubelet, and mends what differs. Call it often.
  void Step();

 private:
  absl::Status KeepOffering(const std::string& resource, bool healthy);

  const Options options_;
  NpudWatch npud_;
  std::unique_ptr<Offer> offer_;
  // What was last said about each.
  std::string about_npud_;
  std::string about_kubelet_;
};

}  // namespace npud::device_plugin

#endif  // NPUD_TOOLS_DEVICE_PLUGIN_PLUGIN_H_
