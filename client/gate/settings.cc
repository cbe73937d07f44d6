#include "client/gate/settings.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "common/base/endpoints.h"

namespace npud::gate {
namespace {

std::string_view Variable(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

int64_t ReadMs(const char* name, int64_t fallback) {
  const std::string_view text = Variable(name);
  int64_t value = -1;
  const auto parsed = std::from_chars(text.begin(), text.end(), value);
  if (parsed.ptr != text.end() || value < 0) return fallback;
  return std::min(value, kLongestTimeoutMs);
}

}  // namespace

Settings ReadSettings() {
  Settings settings = {
      .disabled = Variable(kDisableVariable, "0") != "0",
      .full_is_enoent = Variable(kFullErrorVariable) == "ENOENT",
      .firm = Variable(kFirmVariable, "0") != "0",
      .timeout_ms = ReadMs(kTimeoutVariable, kDefaultTimeoutMs),
      .idle_after_ms = ReadMs(kIdleAfterVariable, kDefaultIdleAfterMs)};
  SetText(settings.socket, Variable(kSocketVariable, kDefaultSocket));
  SetText(settings.command, Variable(kCommandVariable));
  SetText(settings.label,
          Variable(kLabelVariable, program_invocation_short_name));
  return settings;
}

const Settings& StartupSettings() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit Settings settings;
  pthread_once(&once, [] { settings = ReadSettings(); });
  return settings;
}

}  // namespace npud::gate
