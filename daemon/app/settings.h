// npud's settings. Each is both a flag and a key of the configuration file.

#ifndef NPUD_DAEMON_APP_SETTINGS_H_
#define NPUD_DAEMON_APP_SETTINGS_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/app/options.h"

namespace npud::daemon {

struct Setting {
  // The key, and after "--" the flag.
  std::string name;
  // What --help calls its value.
  std::string type;
  std::string help;
  // Errors say what is wrong with the text, but do not name the setting.
  std::function<absl::Status(const std::string&, Options&)> parse;
  // Exact, so that it tells whether two values differ. Empty if there is none.
  std::function<std::string(const Options&)> show;
  std::function<void(const Options& from, Options& to)> copy;
  // Whether a reload applies it. Daemon::Reconfigure must agree.
  bool live = false;
};

const std::vector<Setting>& AllSettings();

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_APP_SETTINGS_H_
