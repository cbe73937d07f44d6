#include "daemon/app/configuration.h"

#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "daemon/app/settings.h"

namespace npud::daemon {
namespace {

constexpr size_t kMaxBytes = 64 << 10;
constexpr size_t kMaxMistakes = 20;

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

absl::StatusOr<const Setting*> FindSetting(const std::string& key) {
  std::string name = key;
  std::ranges::replace(name, '_', '-');
  const auto distance = [lower = absl::AsciiStrToLower(name)](const auto& s) {
    return EditDistance(lower, s.name);
  };
  const Setting& nearest =
      *std::ranges::min_element(AllSettings(), {}, distance);
  if (nearest.name == name) return &nearest;
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no key ", Quoted(key),
      distance(nearest) <= 3 ? "; did you mean " + nearest.name + "?"
                             : "; npud --help lists them"));
}

absl::StatusOr<std::string> TextOf(const toml::node& value) {
  if (const auto* number = value.as_integer()) {
    return absl::StrCat(number->get());
  }
  if (const auto* on = value.as_boolean()) return on->get() ? "true" : "false";
  const auto* text = value.as_string();
  if (text == nullptr) {
    return absl::InvalidArgumentError(
        "the value must be a whole number, true, false or text in quotes");
  }
  if (absl::StrContains(text->get(), '\0')) {
    return absl::InvalidArgumentError("the value has a NUL character");
  }
  return text->get();
}

absl::Status Apply(const std::string& key, const toml::node& value,
                   std::set<const Setting*>& seen, Options& options) {
  if (value.is_table()) {
    return absl::InvalidArgumentError(
        "this file has no sections or tables; remove " + Quoted(key));
  }
  NPUD_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(key));
  if (!seen.insert(setting).second) {
    return absl::InvalidArgumentError(setting->name + " is set twice");
  }
  const auto text = TextOf(value);
  auto status = text.ok() ? setting->parse(*text, options) : text.status();
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat(key, ": ", status.message()));
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  // A pipe could not be read again for a reload, and might block npud.
  std::error_code error;
  if (std::filesystem::is_other(path, error)) {
    return absl::InvalidArgumentError(Quoted(path) + " is not a regular file");
  }
  NPUD_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxBytes));
  if (absl::StartsWith(text, "\xff\xfe") ||
      absl::StartsWith(text, "\xfe\xff")) {
    return absl::InvalidArgumentError(
        Printable(path) + ":1: this is UTF-16; save the file as UTF-8");
  }
  return text;
}

absl::Status ReadConfigFile(const std::string& path, Options& options) {
  NPUD_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  const auto at = [&path](size_t line, const std::string& mistake) {
    return absl::StrCat(Printable(path), ":", line, ": ", Printable(mistake));
  };
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(
        at(error.source().begin.line,
           std::string(error.description()) +
               "; a line looks like budget = 8 or quantum = \"100ms\""));
  }
  // The table is sorted by key.
  std::multimap<size_t, std::pair<std::string, const toml::node*>> by_line;
  for (const auto& [key, value] : table) {
    by_line.emplace(value.source().begin.line,
                    std::pair(std::string(key.str()), &value));
  }
  std::set<const Setting*> seen;
  std::vector<std::string> mistakes;
  for (const auto& [line, entry] : by_line) {
    const absl::Status status =
        Apply(entry.first, *entry.second, seen, options);
    if (!status.ok())
      mistakes.push_back(at(line, std::string(status.message())));
    if (mistakes.size() == kMaxMistakes) break;
  }
  if (mistakes.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(mistakes, "\n"));
}

absl::StatusOr<Options> Combine(const Configuration::Sources& sources) {
  Options options = {.command = sources.command};
  // Workers pin every page of a buffer, so leave the machine half its memory.
  options.limits.user_buffer_bytes =
      sysconf(_SC_PHYS_PAGES) / 2 * getpagesize();
  // A wrapped command may run in some other service, such as a CI runner.
  const char* state = std::getenv("STATE_DIRECTORY");
  if (state != nullptr && *state != '\0' && sources.command.empty()) {
    options.history =
        std::string(state, std::strcspn(state, ":")) + "/history.db";
  }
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

}  // namespace npud::daemon
