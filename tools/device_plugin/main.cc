#include <CLI/CLI.hpp>
#include <csignal>
#include <ctime>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/version.h"
#include "common/rpc/channel.h"
#include "tools/device_plugin/plugin.h"

namespace npud::device_plugin {
namespace {

constexpr int kMostSeats = 1000;
constexpr timespec kBetweenSteps = {.tv_nsec = 500'000'000};

// Returns an exit code if there is nothing more to do.
std::optional<int> Parse(int argc, char** argv, Options& options) {
  CLI::App app("Offers seats on npud's NPU to Kubernetes.",
               "npud-device-plugin");
  app.footer(
      "A container that asks for npud/npu1 or npud/npu2 takes a seat, and gets "
      "the device that `npuctl cdi` describes. Seats are healthy while npud "
      "can serve.\n\nThe service takes its flags from FLAGS in "
      "/etc/default/npud-device-plugin.");
  app.set_version_flag("--version",
                       absl::StrCat("npud-device-plugin ", kVersion),
                       "Print the version and exit");
  app.add_option("--seats", options.seats,
                 absl::StrCat("How many containers may share the NPU; ",
                              options.seats, " by default"))
      ->check(CLI::Range(1, kMostSeats).description(""))
      ->type_name("N");
  app.add_option("--plugin-dir", options.plugin_dir,
                 absl::StrCat("The folder of the kubelet's socket; ",
                              options.plugin_dir, " by default"))
      ->type_name("DIR");
  app.add_option("--socket", options.socket,
                 absl::StrCat("npud's socket; $", kSocketVariable, " or ",
                              kDefaultSocket, " by default"))
      ->type_name("PATH");
  app.add_option_function<std::string>(
         "--restart-grace",
         [&options](const std::string& text) {
           const absl::StatusOr<absl::Duration> time = ParseTimeOrZero(text);
           if (!time.ok()) {
             throw CLI::ValidationError("--restart-grace",
                                        std::string(time.status().message()));
           }
           options.restart_grace = *time;
         },
         absl::StrCat("How long seats stay healthy while npud is away; ",
                      absl::FormatDuration(options.restart_grace),
                      " by default"))
      ->type_name("TIME");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    Say(Printable(error.what()) + "; see npud-device-plugin --help");
    return kExitRefused;
  }
  return std::nullopt;
}

int Serve(const Options& options) {
  // Before gRPC starts its threads, which inherit the mask.
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  if (const absl::Status room = CheckRoomForGrpc(); !room.ok()) {
    Say(std::string(room.message()));
    return kExitJobFailed;
  }
  Plugin plugin(options);
  do {
    plugin.Step();
  } while (sigtimedwait(&stop, nullptr, &kBetweenSteps) < 0);
  return kExitOk;
}

}  // namespace
}  // namespace npud::device_plugin

int main(int argc, char** argv) {
  npud::device_plugin::Options options;
  const std::optional<int> code =
      npud::device_plugin::Parse(argc, argv, options);
  return code ? *code : npud::device_plugin::Serve(options);
}
