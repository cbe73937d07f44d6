#include "tools/device_plugin/plugin.h"

#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace npud::device_plugin {
namespace {

void SayIfNew(std::string& last, std::string line) {
  if (line == last) return;
  last = std::move(line);
  Say(last);
}

}  // namespace

void Say(const std::string& line) {
  std::cerr.clear();
  std::cerr << absl::StrCat("npud-device-plugin: ", line, "\n");
}

Plugin::Plugin(const Options& options)
    : options_(options), npud_(options.socket, options.restart_grace) {}

void Plugin::Step() {
  const NpudWatch::View view = npud_.Look();
  SayIfNew(about_npud_, view.fault.ok() ? "the seats are healthy"
                                        : absl::StrCat("no seat is healthy: ",
                                                       view.fault.message()));
  // Only npud can say which resource this node has.
  if (view.generation.empty()) return;
  const std::string resource = "npud/" + Printable(view.generation);
  const absl::Status offered = KeepOffering(resource, view.fault.ok());
  SayIfNew(about_kubelet_,
           offered.ok()
               ? absl::StrCat("offering ", Counted(options_.seats, "seat"),
                              " to the kubelet as ", resource)
               : absl::StrCat("waiting: ", offered.message()));
}

absl::Status Plugin::KeepOffering(const std::string& resource, bool healthy) {
  if (offer_ == nullptr || offer_->resource() != resource ||
      !offer_->HasSocket()) {
    offer_ = nullptr;
    NPUD_ASSIGN_OR_RETURN(offer_, Offer::Create(options_.plugin_dir, resource,
                                                options_.seats, healthy));
  }
  offer_->SetHealthy(healthy);
  return offer_->KeepRegistered();
}

}  // namespace npud::device_plugin
