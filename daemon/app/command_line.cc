#include "daemon/app/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/base/version.h"

namespace npud::daemon {
namespace {

void AddFlags(CLI::App& app, CommandLine& line) {
  using Action = CommandLine::Action;
  const auto add_action = [&](const char* name, Action action,
                              const char* help) {
    app.add_flag_callback(
        name, [&line, action] { line.action = action; }, help);
  };
  app.set_version_flag("--version", absl::StrCat("npud ", kVersion),
                       "Print the version and exit");
  app.add_option("--config", line.sources.file,
                 "Read settings from this TOML file, and again on SIGHUP")
      ->type_name("FILE");
  add_action("--check", Action::kCheck, "Check the settings and exit");
  add_action("--request-recovery", Action::kRequestRecovery,
             "Have the recovery socket's service run its command, and exit");
  add_action("--run-recovery", Action::kRunRecovery,
             "Be that service, with the request on standard input");
  add_action("--run-power-helper", Action::kRunPowerHelper,
             "Be the power socket's service, on standard input");

  for (const Setting& setting : AllSettings()) {
    const auto note = [&line, &setting](const std::string& text) {
      line.sources.flags.emplace_back(&setting, text);
    };
    const bool explained = absl::StrContains(setting.help, "by default");
    app.add_option_function<std::string>("--" + setting.name, note,
                                         setting.help)
        ->type_name(setting.type)
        ->default_str(explained ? "" : setting.show({}))
        ->group(setting.live ? "Settings that a reload applies"
                             : "Settings that need a restart");
  }
}

}  // namespace

std::variant<CommandLine, int> ParseCommandLine(int argc, char** argv) {
  CLI::App app(
      "Owns an AMD XDNA NPU and shares its hardware contexts between clients.",
      "npud");
  // CLI11 before 2.4 has no App::usage(). It adds the outer brackets.
  app.get_formatter()->label("OPTIONS", "OPTIONS] [-- CMD...");
  app.footer(absl::StrCat(
      "Each setting is also a key of the file, such as quantum = \"50ms\". "
      "Flags win.\n\nWith CMD, npud serves a private socket, runs CMD with $",
      kSocketVariable,
      " set, and exits as CMD does.\n\nThe service reads /etc/npud/npud.toml, "
      "and listens at ",
      kDefaultSocket, "."));
  CommandLine line;
  AddFlags(app, line);

  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
    if (dashes + 1 == end)
      throw CLI::ValidationError("name a command after --");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    std::cerr << "npud: " << Printable(error.what()) << "; see npud --help\n";
    return kExitRefused;
  }
  if (dashes != end) line.sources.command.assign(dashes + 1, end);
  return line;
}

}  // namespace npud::daemon
