#include "daemon/options.h"

#include <grp.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"

namespace npud {
namespace {

void AddDuration(CLI::App& app, const std::string& name, absl::Duration& value,
                 const std::string& help) {
  const auto parse = [&value, name](const std::string& text) {
    if (!absl::ParseDuration(text, &value) || value <= absl::ZeroDuration()) {
      throw CLI::ValidationError(
          name, Quoted(text) +
                    " is not a positive duration such as 500ms, 30s "
                    "or 10m");
    }
  };
  app.add_option_function<std::string>(name, parse, help)
      ->type_name("TIME")
      ->default_str(absl::FormatDuration(value));
}

void AddSize(CLI::App& app, const std::string& name, uint64_t& value,
             const std::string& help) {
  app.add_option(name, value, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(uint64_t{1}, uint64_t{1} << 50).description(""))
      ->type_name("SIZE")
      ->default_str(FormatBytes(value));
}

void AddGroup(CLI::App& app, const std::string& name,
              std::optional<gid_t>& value, const std::string& help) {
  const auto parse = [&value, name](const std::string& text) {
    if (const group* entry = getgrnam(text.c_str())) {
      value = entry->gr_gid;
    } else if (!absl::SimpleAtoi(text, &value.emplace())) {
      throw CLI::ValidationError(name, "there is no group " + Quoted(text) +
                                           "; create it with groupadd");
    }
  };
  app.add_option_function<std::string>(name, parse, help)->type_name("GROUP");
}

void AddFlags(CLI::App& app, Options& options) {
  app.add_option(
         "--socket", options.socket,
         absl::StrCat("Where to listen; by default $", kSocketVariable, " or ",
                      kDefaultSocket, ", and with CMD a private path"))
      ->type_name("PATH");
  AddGroup(app, "--socket-group", options.socket_group,
           "The group whose members may connect; by default npud's own");
  AddGroup(app, "--admin-group", options.admin_group,
           "The group whose members, besides root, may drain and resume");
  app.add_option("--recovery-command", options.recovery_command,
                 "A shell command that mends a sick NPU, run once npud and "
                 "gated programs have let go of it")
      ->type_name("CMD");
  app.add_option("--device", options.device,
                 "The NPU: an index, a PCI address or a /dev/accel node")
      ->type_name("NPU");
  app.add_option("--budget", options.budget,
                 "Hand out fewer contexts than the device has")
      ->check(CLI::Range(1, 1024));
  app.add_option("--max-tenants", options.max_tenants,
                 "How many commands or domains may use the NPU at once; by "
                 "default 1 on npu1, and 0 (no cap) on npu2")
      ->check(CLI::Range(0, 1024));
  app.add_option("--guaranteed-holds", options.policy.guaranteed_holds,
                 "Programs that need this many contexts at once always finish")
      ->check(CLI::Range(1, 1024))
      ->capture_default_str();
  app.add_option("--spare-workers", options.spare_workers,
                 "Idle workers to keep ready; each locks 64 MiB")
      ->check(CLI::Range(0, 64))
      ->capture_default_str();
  AddDuration(app, "--queue-timeout", options.limits.queue_timeout,
              "How long a job may wait, unless it says otherwise");
  AddDuration(app, "--run-timeout", options.limits.run_timeout,
              "How long a job may run, unless it says otherwise");
  AddDuration(app, "--quantum", options.policy.quantum,
              "How long a busy client keeps its place once others wait");
  AddDuration(app, "--idle-timeout", options.policy.idle_timeout,
              "When an unused cached context is destroyed");
  AddDuration(app, "--stall-time", options.policy.stall_time,
              "When a program that keeps its contexts counts as idle");
  AddDuration(app, "--turn-timeout", options.policy.turn_timeout,
              "The longest that one context creation keeps others out");
  AddSize(app, "--store-bytes", options.limits.store_bytes,
          "Room for designs and instructions");
  AddSize(app, "--user-store-bytes", options.limits.user_store_bytes,
          "How much of that one user may take");
  AddSize(app, "--user-buffer-bytes", options.limits.user_buffer_bytes,
          "The most that one user's buffers may total");
  app.add_option("--user-connections", options.limits.user_connections,
                 "The most connections that one user may have")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  app.add_option("--user-jobs", options.limits.user_jobs,
                 "The most unfinished jobs that one user may have")
      ->check(CLI::Range(1, 1 << 24))
      ->capture_default_str();
  app.add_option("--log-level", options.log_level,
                 "By default info, and with CMD warning")
      ->check(CLI::IsMember({"debug", "info", "warning", "error", "off"}));
}

}  // namespace

std::variant<Options, int> ParseOptions(int argc, char** argv) {
  Options options;
  // Workers pin every page of a buffer, so leave the machine half its memory.
  options.limits.user_buffer_bytes =
      sysconf(_SC_PHYS_PAGES) / 2 * getpagesize();
  CLI::App app(
      "Owns an AMD XDNA NPU and shares its hardware contexts between clients.",
      "npud");
  app.usage("Usage: npud [OPTIONS] [-- CMD...]");
  app.footer(
      absl::StrCat("With CMD, npud serves a private socket, runs CMD with $",
                   kSocketVariable, " set, and exits as CMD does."));
  AddFlags(app, options);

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
  if (dashes != end) options.command.assign(dashes + 1, end);
  return options;
}

}  // namespace npud
