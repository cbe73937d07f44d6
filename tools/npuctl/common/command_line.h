#ifndef NPUD_TOOLS_NPUCTL_COMMON_COMMAND_LINE_H_
#define NPUD_TOOLS_NPUCTL_COMMON_COMMAND_LINE_H_

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/base/version.h"

namespace npud {

inline constexpr char kExitCodes[] = R"(Exit codes:
  0  success               69  no npud
  1  a job or check failed 74  the device is sick
  2  bad input or usage    75  the job waited past its deadline
                           77  no permission
NPUD_SOCKET names npud's socket.)";

class CommandLine {
 public:
  explicit CommandLine(std::span<char*> words) : words_(words) {
    // CLI11 would split or unquote some of a command's words.
    if (words.size() > 1 && std::string_view(words[1]) == "exec") {
      const auto dashes = std::ranges::find(words, std::string_view("--"));
      if (dashes != words.end()) command_.assign(dashes + 1, words.end());
      words_ = {words.begin(), dashes};
    }
    app_.footer(kExitCodes);
    app_.set_version_flag("--version", std::string("npuctl ") + kVersion);
    app_.require_subcommand(0, 1);
  }

  // Adds a subcommand. `flags` binds its flags to the options that `function`
  // is then called with.
  template <typename Options>
  void Add(const char* name, const char* summary,
           void (*flags)(CLI::App&, Options&),
           int (*function)(const Options&)) {
    const auto options = std::make_shared<Options>();
    if constexpr (requires { options->command; }) options->command = command_;
    CLI::App* subcommand = app_.add_subcommand(name, summary);
    flags(*subcommand, *options);
    subcommand->callback([this, options, function] {
      chosen_ = [options, function] { return function(*options); };
    });
  }

  int Execute() {
    try {
      app_.parse(static_cast<int>(words_.size()), words_.data());
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> used = app_.get_subcommands();
      const bool no_dashes =
          !used.empty() && used[0]->get_name() == "exec" &&
          dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr;
      std::cerr << "npuctl: " << Printable(error.what())
                << (no_dashes ? "; put the command after --" : "")
                << "; see `npuctl "
                << (used.empty() ? "" : used[0]->get_name() + " ")
                << "--help`\n";
      return kExitRefused;
    }
    if (chosen_) return chosen_();
    std::cerr << app_.help();
    return kExitRefused;
  }

 private:
  CLI::App app_{"Runs NPU jobs through npud, and shows what it is doing.",
                "npuctl"};
  std::span<char*> words_;
  // What follows `exec ... --`, for options that have a `command`.
  std::vector<std::string> command_;
  std::function<int()> chosen_;
};

}  // namespace npud

#endif  // NPUD_TOOLS_NPUCTL_COMMON_COMMAND_LINE_H_
