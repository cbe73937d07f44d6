// npuctl's command line. Each subcommand is an options struct and a function
// elsewhere; only this file knows CLI11, which is slow to compile.

#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <functional>
#include <iostream>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/exit_code.h"
#include "common/base/power_modes.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/os/errors.h"
#include "tools/npuctl/cdi/cdi.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/control/control.h"
#include "tools/npuctl/control/kill.h"
#include "tools/npuctl/doctor/doctor.h"
#include "tools/npuctl/exec/audit.h"
#include "tools/npuctl/exec/exec.h"
#include "tools/npuctl/history/history.h"
#include "tools/npuctl/history/timeline.h"
#include "tools/npuctl/inspect/inspect.h"
#include "tools/npuctl/report/report.h"
#include "tools/npuctl/run/run.h"
#include "tools/npuctl/selftest/selftest.h"
#include "tools/npuctl/status/status.h"
#include "tools/npuctl/status/top.h"

namespace npud {
namespace {

constexpr char kExitCodes[] = R"(Exit codes:
  0  success               69  no npud
  1  a job or check failed 74  the device is sick
  2  bad input or usage    75  the job waited past its deadline
                           77  no permission
NPUD_SOCKET names npud's socket.)";

bool TakesCommand(std::string_view subcommand) {
  return subcommand == "exec" || subcommand == "audit";
}

class CommandLine {
 public:
  explicit CommandLine(std::span<char*> words) : words_(words) {
    // CLI11 would split or unquote some of a command's words.
    if (words.size() > 1 && TakesCommand(words[1])) {
      const auto dashes = std::ranges::find(words, std::string_view("--"));
      if (dashes != words.end()) command_.assign(dashes + 1, words.end());
      has_dashes_ = dashes != words.end();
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
    // `exec` starts every gated test, so it does not pay for others' flags.
    if (words_.size() > 1 && std::string_view(words_[1]) == "exec" &&
        std::string_view(name) != "exec") {
      return;
    }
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
          !has_dashes_ && !used.empty() && TakesCommand(used[0]->get_name()) &&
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
  // What follows the `--`, for options that have a `command`.
  std::vector<std::string> command_;
  bool has_dashes_ = false;
  std::function<int()> chosen_;
};

constexpr char kRunExamples[] =
    R"(N counts the kernel's buffers from 0. Files are raw bytes or .npy arrays.
After a failure, no output is written.

Examples:
  npuctl run final.xclbin insts.bin --in 0=a.npy --in 1=b.npy --out 2=c.npy
  npuctl run build/ --in 0=a.bin --expect 1=want.npy --atol 1e-3 --repeat 100

)";

void RunFlags(CLI::App& app, RunCommandOptions& options) {
  const char* group = "Buffers";
  // Without the last call, a list would swallow a DESIGN that follows it.
  const auto add = [&](const char* name, auto& value, const char* type,
                       const char* help) {
    return app.add_option(name, value, help)
        ->type_name(type)
        ->group(group)
        ->allow_extra_args(false);
  };
  const auto flag = [&](const char* name, bool& value, const char* help) {
    app.add_flag(name, value, help)->group(group);
  };
  app.footer(std::string(kRunExamples) + kExitCodes);
  app.add_option("DESIGN", options.design,
                 "An xclbin, a full ELF, or a design's folder")
      ->required();
  app.add_option("INSTS", options.instructions, "The xclbin's instructions");
  app.add_flag("--json", options.json, "Print JSON");

  add("--in", options.inputs, "N=FILE", "Fill buffer N from FILE");
  add("--out", options.outputs, "N=FILE", "Write buffer N to FILE");
  add("--inout", options.inouts, "N=FILE", "Both, with one file");
  add("--size", options.sizes, "N=BYTES",
      "Its size (default: its input's, or what the instructions reach)");
  add("--dtype", options.dtypes, "N=TYPE",
      "Its element type, such as int8, bfloat16 or float32");
  add("--shape", options.shapes, "N=DIMS", "Its shape, such as 128x128");

  group = "Checking and measuring";
  add("--expect", options.expected, "N=FILE",
      "Fail unless buffer N ends up equal to FILE");
  add("--atol,--tolerance", options.atol, "X", "Let each element differ by X");
  add("--rtol", options.rtol, "X", "And by X times the expected value");
  add("--repeat", options.repeat, "COUNT",
      "Run COUNT times on the same inputs, and sum up the latency");
  CLI::Option* trace = add("--trace", options.trace, "FILE",
                           "Write the trace buffer as hex, for mlir-aie");
  add("--trace-buffer", options.trace_buffer, "N",
      "Its buffer (default: the last one written that no flag names)")
      ->needs(trace);
  add("--trace-size", options.trace_size, "BYTES",
      "Its size (default: what the instructions reach)")
      ->needs(trace);
  flag("--allow-failure", options.allow_failure,
       "Write the outputs of a failed run too; the exit code is still 1");

  group = "Kernel";
  add("--kernel", options.kernel, "NAME", "Default: the first NPU kernel");
  CLI::Option* param = add(
      "--param", options.parameters, "NAME=VALUE",
      "Set a scratchpad parameter. A number as NAME sets that word as it is");
  add("--params", options.parameter_file, "FILE",
      "The parameters' names (default: params.txt beside the ELF)")
      ->needs(param);
  add("--opcode", options.opcode, "NUMBER", "Override the opcode argument");
  add("--count-unit", options.count_unit, "UNIT",
      "Count the instructions in words or bytes");
  flag("--dpu-sequence", options.dpu_sequence,
       "Take words of no known form as a bare DPU sequence");
  flag("--no-preflight", options.no_preflight, "Skip the checks before a run");

  group = "Scheduling";
  add("--share", options.share_group, "GROUP",
      "Reuse the contexts of your other jobs in GROUP");
  add("--label", options.label, "TEXT",
      "Name the job in `npuctl status` (default: its design)");
  add("--priority", options.priority, "P", "From -2 to 2; higher goes first");
  add("--queue-timeout", options.queue_timeout, "TIME",
      "Give up if not started by then: 30, 500ms, 2m, inf");
  add("--run-timeout", options.run_timeout, "TIME", "End a longer run");
  flag("--pinned", options.pinned, "Keep one context for all the repeats");
  flag("--fresh", options.fresh, "Use a new context for each run");
  flag("--only-if-loaded", options.only_if_loaded,
       "Fail if the context is evicted between repeats");
  flag("--evict", options.evict,
       "Destroy the context afterwards, even if shared");
}

template <typename Options>
void JsonFlag(CLI::App& app, Options& options) {
  app.add_flag("--json", options.json, "Print JSON");
}

void StatusFlags(CLI::App& app, StatusOptions& options) {
  app.add_flag("--cached", options.cached,
               "Do not wake the NPU to count outsiders; for polling");
  JsonFlag(app, options);
}

void TopFlags(CLI::App& app, TopOptions& options) {
  app.add_option("--interval", options.interval,
                 "Between updates, such as 5 or 200ms (default: 1)")
      ->type_name("TIME");
  app.add_flag("--once", options.once,
               "Print one picture, as when the output is not a terminal");
  JsonFlag(app, options);
}

void SinceFlag(CLI::App& app, std::string& since) {
  app.add_option("--since", since,
                 "Reach back only so far, such as 5m, 7d or '2026-03-01 18:00'")
      ->type_name("TIME");
}

void FilterFlags(CLI::App& app, npuctl::HistoryFilters& filters) {
  SinceFlag(app, filters.since);
  app.add_option("--user", filters.user, "Only this user's");
  app.add_option("--label", filters.label, "Only with this text in the label");
}

void JobsFlags(CLI::App& app, HistoryOptions& options) {
  CLI::Option* last = app.add_option(
      "-n,--last", options.last, "How many (default: 20, or all with --since)");
  app.add_flag("--all", options.all, "All that npud has kept")->excludes(last);
  app.add_flag("--failed", options.failed, "Only failures");
  FilterFlags(app, options.filters);
  app.add_option("--job", options.job, "Only this job's");
  JsonFlag(app, options);
}

void EventsFlags(CLI::App& app, HistoryOptions& options) {
  app.add_flag("-f,--follow", options.follow,
               "Go on printing new events, across restarts of npud");
  JobsFlags(app, options);
}

void TimelineFlags(CLI::App& app, TimelineOptions& options) {
  CLI::Option* file =
      app.add_option("FILE", options.path, "Default: npud-timeline.json")
          ->transform(npuctl::OutputPath);
  SinceFlag(app, options.since);
  app.add_flag("--json", options.json, "Print the trace instead")
      ->excludes(file);
}

void ReportFlags(CLI::App& app, ReportOptions& options) {
  FilterFlags(app, options.filters);
  app.add_option("--by", options.by,
                 "What a row is: a label (default), a user, or either part of "
                 "a label 'RUN / TEST'")
      ->check(CLI::IsMember({"label", "user", "run", "test"}));
  app.add_option("-n,--rows", options.rows,
                 "How many rows (default: 20, or 10000 with --json)");
  CLI::Option* json = app.add_flag("--json", options.json, "Print JSON");
  CLI::Option* markdown =
      app.add_flag("--markdown", options.markdown,
                   "Print Markdown, as for a GitHub job summary")
          ->excludes(json);
  app.add_option("--html", options.html, "Write one page with charts")
      ->type_name("FILE")
      ->transform(npuctl::OutputPath)
      ->excludes(json, markdown);
}

void CancelFlags(CLI::App& app, CancelOptions& options) {
  app.add_option("JOB", options.jobs, "From `npuctl status` or `top`");
  app.add_option("--pid", options.pid, "All that this process has waiting");
  app.add_option("--user", options.user, "All that this user has waiting");
  JsonFlag(app, options);
}

void KillFlags(CLI::App& app, KillOptions& options) {
  app.add_option("JOB", options.jobs, "A holder's, from `npuctl top`");
  JsonFlag(app, options);
}

void EvictFlags(CLI::App& app, EvictOptions& options) {
  app.add_option("CONTEXT", options.contexts, "From `npuctl status`");
  app.add_flag("--all", options.all,
               "Your cached contexts; for an administrator, everybody's");
  JsonFlag(app, options);
}

void DrainFlags(CLI::App& app, DrainOptions& options) {
  app.add_option("--timeout", options.timeout,
                 "Stop waiting by then, and exit 75; npud goes on draining")
      ->type_name("TIME");
  JsonFlag(app, options);
}

void MetricsFlags(CLI::App& app, MetricsOptions& options) {
  app.add_option("FILE", options.path,
                 "Replace this file in one step (default: print)")
      ->transform(npuctl::OutputPath);
  JsonFlag(app, options);
}

// CLI11 before 2.4 has no App::usage().
class ExecFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    return "Usage: npuctl " + app->get_name() + " [OPTIONS] -- COMMAND...\n";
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
  app.add_option("--max-hold", options.max_hold,
                 "End the command, with exit code 124, once it has held "
                 "contexts or a reservation for this long")
      ->type_name("TIME");
  app.add_option("--priority", options.priority,
                 "From -2 to 2; higher goes ahead of your other commands")
      ->type_name("P");
  app.add_option(
         "--power-mode", options.power_mode,
         "With --exclusive: the NPU's power mode until the command ends")
      ->check(CLI::IsMember(
          std::vector<std::string>(kPowerModes.begin(), kPowerModes.end())));
  app.add_option("--label", options.label,
                 "The name in `npuctl status`, after any outer one (default: "
                 "the command)");
  app.add_option("--require", options.require, "Fail on any other NPU")
      ->check(CLI::IsMember({"npu1", "npu2"}));
}

void AuditFlags(CLI::App& app, AuditOptions& options) {
  app.formatter(std::make_shared<ExecFormatter>());
  app.footer(
      "COMMAND is not gated. The exit code is its own, or 1 if it passed while "
      "any\nprogram on this machine created a context outside npud.");
  app.add_flag("--strict", options.strict,
               "Also fail if npud could not look all the time");
}

void InspectFlags(CLI::App& app, InspectOptions& options) {
  app.add_option("FILE", options.path,
                 "An xclbin, a full ELF, instructions, or a design's folder")
      ->required();
  app.add_option("INSTS", options.instructions, "The xclbin's instructions");
  app.add_option("--kernel", options.kernel,
                 "The kernel to describe (default: the first NPU kernel)");
  app.add_flag("--dpu-sequence", options.dpu_sequence,
               "Take words of no known form as a bare DPU sequence");
  app.add_flag("--json", options.json, "Print JSON");
}

template <typename Options>
void DeviceFlags(CLI::App& app, Options& options) {
  app.add_option(
         "--device", options.device,
         "An index, a PCI address or a /dev/accel node (default: npud's)")
      ->type_name("NPU");
  JsonFlag(app, options);
}

void CdiFlags(CLI::App& app, CdiOptions& options) {
  app.footer(
      "With the spec in /etc/cdi or /run/cdi, a container joins "
      "with\n`--device npud/npu=shared`.");
  app.add_option("FILE", options.path,
                 "Replace this file in one step (default: print)")
      ->transform(npuctl::OutputPath);
  DeviceFlags(app, options);
}

void DoctorFlags(CLI::App& app, DoctorOptions& options) {
  app.footer(
      "It exits 1 if a check failed. Warnings leave the exit code at 0.");
  app.add_option("--long-wait", options.long_wait,
                 "Name a holder that has kept others waiting for this long")
      ->type_name("TIME")
      ->capture_default_str();
  DeviceFlags(app, options);
}

void SelftestFlags(CLI::App& app, SelftestOptions& options) {
  app.add_option("DESIGN", options.design,
                 "An xclbin, a full ELF, or a design's folder")
      ->required();
  app.add_option("INSTS", options.instructions, "The xclbin's instructions");
  app.add_option("--kernel", options.kernel, "Default: the first NPU kernel");
  app.add_option("--in", options.inputs, "Fill buffer N from FILE")
      ->type_name("N=FILE")
      ->allow_extra_args(false);
  app.add_option("--size", options.sizes,
                 "Its size (default: what the instructions reach)")
      ->type_name("N=BYTES")
      ->allow_extra_args(false);
  app.add_flag("--rerun", options.rerun,
               "Also time warm runs. Hangs a design whose cores run only once");
  app.add_option("--report", options.report, "For a bug report")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_option("--profile", options.profile, "For `npusim --profile`")
      ->type_name("FILE")
      ->capture_default_str();
  app.add_option("--timeout", options.timeout,
                 "The longest wait for the NPU to be empty (default: 10m)")
      ->type_name("TIME");
  DeviceFlags(app, options);
}

}  // namespace
}  // namespace npud

int main(int argc, char** argv) try {
  // Each thread's own arena would take 64 MiB of `ulimit -v`.
  mallopt(M_ARENA_MAX, 1);
  // `help WORD` means `WORD --help`.
  std::string help = "--help";
  if (argc > 1 && std::string_view(argv[1]) == "help") {
    argc = std::min(argc, 3);
    argv[1] = argv[argc - 1];
    argv[argc - 1] = help.data();
  }
  npud::CommandLine line({argv, static_cast<size_t>(argc)});
  line.Add("run", "Run one job, from files to files", npud::RunFlags,
           npud::RunCommand);
  line.Add("status", "Show who has the NPU and who waits for it",
           npud::StatusFlags, npud::ShowStatus);
  line.Add("exec", "Run an unchanged program that shares the NPU through npud",
           npud::ExecFlags, npud::Exec);
  line.Add("audit", "Fail a command if anything goes round npud while it runs",
           npud::AuditFlags, npud::Audit);
  line.Add("inspect", "Describe a design or its instructions; needs no npud",
           npud::InspectFlags, npud::Inspect);
  line.Add("top", "Watch slots, holders, the queue and failures",
           npud::TopFlags, npud::ShowTop);
  line.Add("jobs", "List recent jobs, and where their time went",
           npud::JobsFlags, npud::ShowJobs);
  line.Add("events", "List or follow what npud does", npud::EventsFlags,
           npud::ShowEvents);
  line.Add("timeline", "Write slots, waits and runs to a file for Perfetto",
           npud::TimelineFlags, npud::WriteTimeline);
  line.Add("report", "Sum up who held the NPU, who waited and what failed",
           npud::ReportFlags, npud::ShowReport);
  line.Add("metrics", "Print npud's Prometheus metrics", npud::MetricsFlags,
           npud::WriteMetrics);
  line.Add("devices", "List the NPUs; needs no npud",
           npud::JsonFlag<npud::DevicesOptions>, npud::ShowDevices);
  line.Add("cdi", "Print the spec through which containers join; needs no npud",
           npud::CdiFlags, npud::WriteCdiSpec);
  line.Add("cancel", "End jobs that are still waiting", npud::CancelFlags,
           npud::Cancel);
  line.Add("kill", "End commands that hold the NPU", npud::KillFlags,
           npud::Kill);
  line.Add("evict", "Destroy cached or pinned contexts once they are idle",
           npud::EvictFlags, npud::Evict);
  line.Add("drain", "Let work finish and close the NPU, to reload its driver",
           npud::DrainFlags, npud::Drain);
  line.Add("resume", "Open the NPU again after a drain",
           npud::JsonFlag<npud::ResumeOptions>, npud::Resume);
  line.Add("doctor",
           "Check the machine and npud, and say how to fix each fault",
           npud::DoctorFlags, npud::Doctor);
  line.Add("selftest", "Check what npud assumes of the NPU, with your design",
           npud::SelftestFlags, npud::Selftest);
  return line.Execute();
} catch (const std::bad_alloc&) {
  // Unwinding has freed what the subcommand held, and removed its half-written
  // outputs.
  return npud::npuctl::Fail(npud::ErrnoError(ENOMEM, "out of memory"));
}
