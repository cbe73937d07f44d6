#include "client/gate/settings.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "common/base/endpoints.h"

namespace npud::gate {
namespace {

std::string_view Variable(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// Takes a number from the start of `text`, and the `end` that must follow it.
template <typename Number>
bool Take(std::string_view& text, Number& number, std::string_view end = "") {
  const auto [next, error] = std::from_chars(text.begin(), text.end(), number);
  text = {next, text.end()};
  if (error != std::errc() ||
      !(end.empty() ? text.empty() : text.starts_with(end)))
    return false;
  text.remove_prefix(end.size());
  return true;
}

template <typename Number>
Number ReadNumber(const char* name, Number fallback) {
  std::string_view text = Variable(name);
  Number number = 0;
  return Take(text, number) ? number : fallback;
}

int64_t ReadMs(const char* name, int64_t fallback) {
  const int64_t ms = ReadNumber(name, fallback);
  return ms < 0 ? fallback : std::min(ms, kLongestTimeoutMs);
}

bool IsNumber(const char* name, int64_t least, int64_t most) {
  if (Variable(name).empty()) return true;
  const int64_t number = ReadNumber(name, least - 1);
  return number >= least && number <= most;
}

// As a YAML file or a person would spell it.
std::optional<bool> ReadSwitch(const char* name) {
  const std::string_view text = Variable(name, "0");
  const auto is = [text](std::string_view word) {
    return std::ranges::equal(text, word, {},
                              [](char c) { return c < 'A' ? c : c | 0x20; });
  };
  if (is("1") || is("true") || is("yes") || is("on")) return true;
  if (is("0") || is("false") || is("no") || is("off")) return false;
  return std::nullopt;
}

std::array<Scope, kMostScopes> ReadScopes() {
  std::array<Scope, kMostScopes> scopes = {};
  std::string_view text = Variable(kScopesVariable);
  for (Scope& scope : scopes) {
    Scope next;
    if (!Take(text, next.id, ":") || !Take(text, next.max_hold_ms, ",")) break;
    scope = next;
  }
  return scopes;
}

const char* BadReservation() {
  if (!IsNumber(kContextsVariable, 0, INT32_MAX))
    return "NPUD_CONTEXTS must be a number of contexts, such as 3";
  if (!ReadSwitch(kExclusiveVariable)) return "NPUD_EXCLUSIVE must be 1 or 0";
  return nullptr;
}

const char* BadTerms() {
  if (!IsNumber(kTimeoutVariable, 0, INT64_MAX))
    return "NPUD_TIMEOUT_MS is ignored; make it a number, such as 60000";
  if (!IsNumber(kPriorityVariable, INT32_MIN, INT32_MAX))
    return "NPUD_PRIORITY is ignored; make it a number from -2 to 2";
  return nullptr;
}

}  // namespace

Settings ReadSettings() {
  Settings settings = {
      .disabled = Variable(kDisableVariable, "0") != "0",
      .full_is_enoent = Variable(kFullErrorVariable) == "ENOENT",
      .firm = Variable(kFirmVariable, "0") != "0",
      .probe = Variable(kProbeVariable, "0") != "0",
      .exclusive = ReadSwitch(kExclusiveVariable).value_or(false),
      .contexts = ReadNumber<int32_t>(kContextsVariable, 0),
      .priority = ReadNumber<int32_t>(kPriorityVariable, 0),
      .timeout_ms = ReadMs(kTimeoutVariable, kDefaultTimeoutMs),
      .idle_after_ms = ReadMs(kIdleAfterVariable, kDefaultIdleAfterMs),
      .scopes = ReadScopes(),
      .bad_reservation = BadReservation(),
      .bad_terms = BadTerms()};
  SetText(settings.socket, Variable(kSocketVariable, kDefaultSocket));
  SetText(settings.command, Variable(kCommandVariable));
  SetText(settings.label,
          Variable(kLabelVariable, program_invocation_short_name));
  settings.default_label =
      Variable(kLabelVariable).empty() ||
      Variable(kLabelVariable) == Variable(kDefaultLabelVariable);
  return settings;
}

const Settings& StartupSettings() {
  static constinit pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static constinit std::atomic<bool> read = false;
  static constinit Settings settings;
  if (read) return settings;
  pthread_mutex_lock(&lock);
  if (!read) settings = ReadSettings();
  read = true;
  pthread_mutex_unlock(&lock);
  return settings;
}

}  // namespace npud::gate
