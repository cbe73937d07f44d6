#ifndef NPUD_DAEMON_CONFIG_CONFIG_FILE_H_
#define NPUD_DAEMON_CONFIG_CONFIG_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "daemon/options.h"

namespace npud {

// Applies a TOML file's settings to `options`. An error has one printable line
// for each mistake, which starts with PATH:LINE, and leaves `options` unusable.
absl::Status ReadConfigFile(const std::string& path, Options& options);

}  // namespace npud

#endif  // NPUD_DAEMON_CONFIG_CONFIG_FILE_H_
