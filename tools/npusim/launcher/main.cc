// npusim's command line.

#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/unique_fd.h"
#include "tools/npusim/launcher/child.h"
#include "tools/npusim/launcher/keys.h"
#include "tools/npusim/launcher/state_folder.h"

namespace npud::sim {
namespace {

struct Options {
  std::string device, driver, profile, state, report;
  std::vector<std::string> assignments;
  char** command = nullptr;  // Null-terminated.
};

absl::StatusOr<UniqueFd> OpenReport(const std::string& path, int flags) {
  UniqueFd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
  if (fd.valid()) return fd;
  return absl::ErrnoToStatus(
      errno, absl::StrCat("cannot write the report to ", Quoted(path)));
}

// Returns the command's wait status, unless this process becomes the command.
absl::StatusOr<int> Launch(const Options& options) {
  NPUD_ASSIGN_OR_RETURN(const Request request,
                        Request::Parse(options.device, options.driver,
                                       options.profile, options.assignments));
  const bool has_command = options.command[0] != nullptr;
  if (!has_command && options.state.empty()) {
    return absl::InvalidArgumentError(
        "name a command, such as `npusim -- xrt-smi examine`");
  }
  // A bad path should not wait for the command's end to be refused.
  UniqueFd report;
  if (!options.report.empty()) {
    NPUD_ASSIGN_OR_RETURN(report, OpenReport(options.report, 0));
  }
  std::optional<TemporaryFolder> temporary;
  if (options.state.empty()) {
    const char* parent = std::getenv("TMPDIR");
    NPUD_ASSIGN_OR_RETURN(
        auto folder,
        TemporaryFolder::Create(parent && *parent ? parent : "/tmp"));
    temporary.emplace(std::move(folder));
  }
  NPUD_ASSIGN_OR_RETURN(
      const Machine machine,
      Join(temporary ? temporary->path().native() : options.state, request));
  int status = 0;
  if (has_command) {
    NPUD_RETURN_IF_ERROR(Preload(machine));
    if (!temporary && !report.valid()) Become(options.command);
    NPUD_ASSIGN_OR_RETURN(status, Supervise(options.command));
  }
  if (report.valid()) {
    NPUD_ASSIGN_OR_RETURN(report, OpenReport(options.report, O_TRUNC));
    NPUD_RETURN_IF_ERROR(WriteAll(report.get(), Report(machine)));
  }
  return status;
}

int Main(int argc, char** argv) {
  Options options;
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  options.command = dashes == end ? end : dashes + 1;

  CLI::App app("Runs a command, and all that it starts, on a simulated NPU.",
               "npusim");
  app.get_formatter()->label("OPTIONS", "OPTIONS] [-- CMD...");
  app.add_option("--device", options.device, "npu1, or npu2 (the default)");
  app.add_option("--driver", options.driver, kDriverChoices);
  app.add_option("--set", options.assignments,
                 "Change a setting or add a fault")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--profile", options.profile,
                 "Read KEY=VALUE lines, such as `npuctl selftest` writes")
      ->type_name("FILE");
  app.add_option("--state", options.state,
                 "Share the device with every launch that names this folder")
      ->type_name("DIR");
  app.add_option("--report", options.report,
                 "Write what the device counted, as JSON, when CMD ends")
      ->type_name("FILE");
  bool help = false;
  app.set_help_flag();
  app.add_flag("-h,--help", help, "Print this");
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    std::cerr << "npusim: " << Printable(error.what())
              << "; the command goes after `--`; see `npusim --help`\n";
    return kExitRefused;
  }
  if (help) {
    std::cout << app.help() << "Keys:\n" << DescribeKeys();
    return kExitOk;
  }
  const absl::StatusOr<int> status = Launch(options);
  if (status.ok()) ExitLike(*status);
  std::cerr << "npusim: " << status.status().message() << "\n";
  return kExitRefused;
}

}  // namespace
}  // namespace npud::sim

int main(int argc, char** argv) { return npud::sim::Main(argc, argv); }
