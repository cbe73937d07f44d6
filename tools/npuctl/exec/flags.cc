#include "tools/npuctl/exec/flags.h"

#include <memory>
#include <string>

#include "tools/npuctl/exec/exec.h"

namespace npud {
namespace {

// CLI11 before 2.4 has no App::usage().
class ExecFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    return "Usage: npuctl exec [OPTIONS] -- COMMAND...\n";
  }
};

void ExecFlags(CLI::App& app, ExecOptions& options) {
  app.formatter(std::make_shared<ExecFormatter>());
  app.footer(
      std::string("Once COMMAND starts, the exit code is its own. It is 126 or "
                  "127 if COMMAND\ncannot be run or is not found.\n\n") +
      kExitCodes);
  app.add_option("--contexts", options.contexts,
                 "Reserve this many contexts before the command starts, and "
                 "swap none out");
  app.add_flag("--exclusive", options.exclusive,
               "Wait until no other context exists, and keep it so");
  app.add_option("--timeout", options.timeout,
                 "The longest wait, such as 90, 500ms or inf (default: 10m)");
  app.add_option(
      "--idle-after", options.idle_after,
      "Let others have all its contexts once the command has been idle "
      "this long; 0 if it keeps no tile state (default: 5s)");
  app.add_option("--label", options.label,
                 "The name in `npuctl status` (default: the command)");
  app.add_option("--require", options.require, "Fail on any other NPU")
      ->check(CLI::IsMember({"npu1", "npu2"}));
}

}  // namespace

void AddExec(CommandLine& line) {
  line.Add("exec", "Run an unchanged program that shares the NPU through npud",
           ExecFlags, Exec);
}

}  // namespace npud
