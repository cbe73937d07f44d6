#include "daemon/config/configuration.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "daemon/config/config_file.h"

namespace npud {
namespace {

absl::StatusOr<Options> Combine(const Configuration::Sources& sources) {
  Options options = {.command = sources.command};
  // Workers pin every page of a buffer, so leave the machine half its memory.
  options.limits.user_buffer_bytes =
      sysconf(_SC_PHYS_PAGES) / 2 * getpagesize();
  if (!sources.file.empty()) {
    NPUD_RETURN_IF_ERROR(ReadConfigFile(sources.file, options));
  }
  for (const auto& [setting, text] : sources.flags) {
    if (const auto status = setting->parse(text, options); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--", setting->name, ": ", status.message()));
    }
  }
  return options;
}

}  // namespace

absl::StatusOr<Configuration> Configuration::Load(Sources sources) {
  NPUD_ASSIGN_OR_RETURN(Options options, Combine(sources));
  return Configuration(std::move(sources), std::move(options));
}

absl::StatusOr<Configuration::Changes> Configuration::Reload() {
  NPUD_ASSIGN_OR_RETURN(const Options wanted, Combine(sources_));
  Changes changes;
  for (const Setting& setting : AllSettings()) {
    if (setting.show(wanted) == setting.show(options_)) continue;
    if (setting.live) setting.copy(wanted, options_);
    (setting.live ? changes.applied : changes.need_restart)
        .push_back(setting.name);
  }
  return changes;
}

}  // namespace npud
