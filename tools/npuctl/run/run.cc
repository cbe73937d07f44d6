#include "tools/npuctl/run/run.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "npud/client.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/run/buffers.h"
#include "tools/npuctl/run/plan.h"
#include "tools/npuctl/run/report.h"
#include "tools/npuctl/run/scratchpad.h"
#include "tools/npuctl/run/wait.h"

namespace npud {
namespace npuctl {
namespace {

class Runner {
 public:
  explicit Runner(const RunCommandOptions& options) : options_(options) {}

  int Main() {
    const absl::Status outcome = Execute();
    const std::string text =
        options_.json ? ToJson(report_, outcome) : Describe(report_);
    int code = 0;
    if (stdout_has_data_) {
      std::cerr << text;
    } else {
      code = Print(text);
    }
    return outcome.ok() ? code : Fail(outcome);
  }

 private:
  absl::Status Execute() {
    NPUD_ASSIGN_OR_RETURN(const RunPlan plan, PlanRun(options_));
    NPUD_ASSIGN_OR_RETURN(const auto values, ScratchpadFlags::Parse(options_));
    NPUD_ASSIGN_OR_RETURN(RunBuffers buffers, RunBuffers::Open(plan));
    stdout_has_data_ = buffers.writes_stdout();
    NPUD_ASSIGN_OR_RETURN(Client client,
                          AwaitDaemon(plan.client, plan.run.queue_timeout));
    report_.device = client.device();
    NPUD_ASSIGN_OR_RETURN(
        const Kernel kernel,
        client.Load(options_.design, options_.instructions, plan.kernel));
    report_.kernel = kernel.info().name;
    Warn(kernel.info().warnings);
    NPUD_RETURN_IF_ERROR(
        WithHint(buffers.Allocate(client, kernel.info()), kernel.info()));
    NPUD_ASSIGN_OR_RETURN(scratchpad_, values.Fill(client, kernel.info()));

    absl::Status outcome;
    for (uint64_t i = 1; i <= plan.repeat && outcome.ok(); ++i) {
      outcome = RunOnce(kernel, plan, buffers);
      if (!outcome.ok() && plan.repeat > 1) {
        outcome = {outcome.code(), absl::StrCat("run ", i, " of ", plan.repeat,
                                                ": ", outcome.message())};
      }
    }
    if (options_.evict) outcome.Update(kernel.Evict().status());
    // Writing may wait long for a reader, and needs no slot.
    client.Close();
    if (outcome.ok() || (options_.allow_failure && absl::IsAborted(outcome))) {
      auto saved = buffers.Save();
      // Not a refusal, since the job has run.
      if (!saved.ok()) return absl::AbortedError(saved.status().message());
      report_.outputs = *std::move(saved);
    }
    return outcome;
  }

  // An xclbin loads without instructions, and then no buffer has a size.
  absl::Status WithHint(const absl::Status& status,
                        const KernelInfo& kernel) const {
    std::error_code ignored;
    if (!absl::IsInvalidArgument(status) || !kernel.buffers.empty() ||
        !options_.instructions.empty() ||
        std::filesystem::is_directory(options_.design, ignored)) {
      return status;
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "no instructions were named, which an xclbin needs (`npuctl run "
        "XCLBIN INSTS`); otherwise: ",
        status.message()));
  }

  // A design may use part of an array, but exactly a half, a quarter or an
  // eighth of one suggests that its elements are too wide.
  void WarnOfWideArrays(const KernelInfo& kernel, const RunPlan& plan,
                        const std::vector<Argument>& arguments) {
    for (const BufferUse& use : kernel.buffers) {
      const auto buffer = plan.buffers.find(use.index);
      if (buffer == plan.buffers.end() || buffer->second.size) continue;
      const BufferPlan& named = buffer->second;
      const std::string& file =
          named.input.empty() ? named.expected : named.input;
      if (!file.ends_with(".npy")) continue;
      for (const uint64_t factor : {2, 4, 8}) {
        if (arguments[use.index].buffer.size() != factor * use.bytes) continue;
        Warn({absl::StrCat(
            Quoted(file), " holds ", factor, " times the ", use.bytes,
            " bytes that the instructions reach in buffer ", use.index,
            "; check its dtype, as NumPy's default has 64 bits")});
      }
    }
  }

  absl::Status RunOnce(const Kernel& kernel, const RunPlan& plan,
                       RunBuffers& buffers) {
    report_.matched.clear();
    std::vector<Argument> arguments = buffers.Fill();
    if (scratchpad_) arguments.push_back(*scratchpad_);
    if (!report_.first) WarnOfWideArrays(kernel.info(), plan, arguments);
    const auto start = std::chrono::steady_clock::now();
    NPUD_ASSIGN_OR_RETURN(const RunResult result,
                          report_.first
                              ? kernel.Run(arguments, plan.run)
                              : AwaitJob(kernel.Submit(arguments, plan.run)));
    report_.total.push_back(std::chrono::steady_clock::now() - start);
    report_.npu.push_back(result.timing.npu);
    report_.state = result.state;
    if (!report_.first) report_.first = result;
    report_.state_kept += result.state_kept ? 1 : 0;
    Warn(result.warnings);
    if (result.state != RunState::kCompleted) {
      report_.failed = result;
      return absl::AbortedError(absl::StrCat("the job failed with state ",
                                             ToString(result.state), ": ",
                                             result.detail));
    }
    NPUD_ASSIGN_OR_RETURN(report_.matched, buffers.Check());
    return absl::OkStatus();
  }

  // At once, since a warning may explain why the job is about to hang.
  void Warn(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      if (std::ranges::count(report_.warnings, warning) != 0) continue;
      report_.warnings.push_back(warning);
      Say("warning: " + Printable(warning));
    }
  }

  const RunCommandOptions& options_;
  RunReport report_;
  std::optional<Argument> scratchpad_;
  bool stdout_has_data_ = false;
};

}  // namespace
}  // namespace npuctl

int RunCommand(const RunCommandOptions& options) {
  // A reader that leaves, or `ulimit -f`, is then an error to report.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // An output must not take a closed stream's number, and with it our messages.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  return npuctl::Runner(options).Main();
}

}  // namespace npud
