#ifndef NPUD_DAEMON_APP_CONFIGURATION_H_
#define NPUD_DAEMON_APP_CONFIGURATION_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/app/options.h"
#include "daemon/app/settings.h"

namespace npud::daemon {

// The settings in force, and where they came from: flags override the file,
// which overrides the defaults.
class Configuration {
 public:
  struct Sources {
    // Empty for none.
    std::string file;
    std::vector<std::pair<const Setting*, std::string>> flags;
    std::vector<std::string> command;
  };

  // Names of settings.
  struct Changes {
    std::vector<std::string> applied;
    std::vector<std::string> need_restart;
  };

  // Errors, here and below, have a printable line for each mistake.
  static absl::StatusOr<Configuration> Load(Sources sources);

  // Reads the file again, and takes over the live settings. After a mistake,
  // nothing has changed.
  absl::StatusOr<Changes> Reload();

  const Options& options() const { return options_; }
  const std::string& file() const { return sources_.file; }

 private:
  Configuration(Sources sources, Options options)
      : sources_(std::move(sources)), options_(std::move(options)) {}

  Sources sources_;
  Options options_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_CONFIGURATION_H_
