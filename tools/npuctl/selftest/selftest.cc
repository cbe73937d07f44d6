#include "tools/npuctl/selftest/selftest.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/base/exit_code.h"
#include "common/base/sha256.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/formats/design_files.h"
#include "common/os/file.h"
#include "common/os/unique_fd.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/exec/exec.h"
#include "tools/npuctl/selftest/assumptions.h"

namespace npud {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;

// Set for the second start, so that there is never a third.
constexpr char kPrivateVariable[] = "NPUD_SELFTEST_PRIVATE";

absl::Status CannotWrite(const std::string& path) {
  const int error = errno;
  return absl::InvalidArgumentError(StrCat("cannot write ", Quoted(path), ": ",
                                           strerror(error),
                                           "; see --report and --profile"));
}

// Before the probes, whose results would otherwise be lost.
absl::Status CheckWritable(const std::string& path) {
  std::error_code ignored;
  const fs::path subject = fs::exists(path, ignored)
                               ? fs::path(path)
                               : fs::absolute(path, ignored).parent_path() / "";
  if (fs::is_directory(path, ignored)) {
    errno = EISDIR;
    return CannotWrite(path);
  }
  return access(subject.c_str(), W_OK) == 0 ? absl::OkStatus()
                                            : CannotWrite(path);
}

absl::Status CheckDistinct(const SelftestOptions& options) {
  std::error_code ignored;
  const auto resolve = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  const fs::path report = resolve(options.report);
  // Both may go to /dev/null or a terminal.
  if (report != resolve(options.profile) || fs::is_other(report, ignored))
    return absl::OkStatus();
  return absl::InvalidArgumentError(StrCat("--report and --profile are both ",
                                           Quoted(options.report),
                                           "; name two files"));
}

absl::Status Write(const std::string& path, const std::string& text) {
  const UniqueFd fd(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd.valid() || !WriteAll(fd.get(), text).ok()) return CannotWrite(path);
  npuctl::Say("wrote " + Quoted(path));
  return absl::OkStatus();
}

absl::StatusOr<v1::DaemonStatus> AskDaemon() {
  NPUD_ASSIGN_OR_RETURN(const auto link, npuctl::DaemonLink::Open());
  return link->Status(/*cached=*/true);
}

// That npud also takes the device's lock, and so fails if another has the NPU.
absl::Status RestartUnderPrivateNpud(const Device& device) {
  NPUD_ASSIGN_OR_RETURN(const fs::path bin, InstalledPath("bin"));
  NPUD_ASSIGN_OR_RETURN(const std::string line,
                        ReadFile("/proc/self/cmdline", 1 << 24));
  std::vector<std::string> words = absl::StrSplit(line, '\0');
  words.pop_back();
  words[0] = bin / "npuctl";
  words.insert(words.begin(),
               {bin / "npud", "--device", device.pci_address, "--"});
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  setenv(kPrivateVariable, "1", 1);
  execv(arguments[0], arguments.data());
  return absl::UnavailableError(
      StrCat("no npud is running, and ", Quoted(words[0]), " does not start"));
}

std::string FormatProfile(const Device& device,
                          const std::map<std::string, double>& profile) {
  std::string text = StrCat(
      "# npusim --device ", GenerationName(device.generation),
      " --profile FILE\n# From `npuctl selftest` on ", device.name,
      device.simulated ? ", SIMULATED by npusim: these are no NPU's timings"
                       : "",
      ".\n");
  for (const auto& [key, value] : profile) {
    absl::StrAppendFormat(&text, "%s=%.6g\n", key, value);
  }
  return text + (profile.contains("dispatch_us")
                     ? "# dispatch_us includes the design's transfers.\n"
                       "channel_mbps=0\ndma_mbps=0\n"
                     : "# dispatch_us and switch_us take --rerun.\n");
}

// The report names no file, user or host, and has none of the design's bytes.
int Conclude(const SelftestOptions& options, const doctor::Findings& findings,
             const std::string& appendix = "") {
  utsname system = {};
  uname(&system);
  const int code =
      npuctl::Print(options.json ? findings.Json() : findings.Text());
  const absl::Status written =
      Write(options.report,
            StrCat("npuctl ", kVersion, " selftest on Linux ", system.release,
                   findings.simulated() ? ", on a SIMULATED device" : "",
                   "\n\n", findings.Text(), appendix));
  if (!written.ok()) return npuctl::Fail(written);
  return findings.failed() ? kExitJobFailed : code;
}

absl::StatusOr<int> Run(const SelftestOptions& options) {
  NPUD_RETURN_IF_ERROR(CheckWritable(options.report));
  NPUD_RETURN_IF_ERROR(CheckWritable(options.profile));
  NPUD_RETURN_IF_ERROR(CheckDistinct(options));
  const absl::StatusOr<v1::DaemonStatus> daemon = AskDaemon();
  const std::string served = daemon.ok() ? daemon->device().pci_address() : "";
  doctor::Findings findings;
  const std::optional<doctor::Machine> machine = doctor::CheckMachine(
      options.device.empty() ? served : options.device, findings);
  if (!machine) return Conclude(options, findings);
  const Device& device = machine->device;

  NPUD_ASSIGN_OR_RETURN(
      const formats::DesignFiles files,
      formats::ResolveDesignFiles({.design = options.design,
                                   .instructions = options.instructions,
                                   .generation = device.generation}));
  const selftest::WorkloadSpec spec = {files.design, files.instructions,
                                       options.kernel, options.sizes,
                                       options.inputs};
  NPUD_ASSIGN_OR_RETURN(const auto work, selftest::Workload::Load(spec));
  NPUD_RETURN_IF_ERROR(work.CheckFits(
      {device.generation,
       static_cast<uint32_t>(machine->survey.Number("columns"))}));

  if (served != device.pci_address &&
      std::getenv(kPrivateVariable) == nullptr &&
      (daemon.ok() || absl::IsUnavailable(daemon.status()))) {
    return RestartUnderPrivateNpud(device);
  }
  NPUD_RETURN_IF_ERROR(daemon.status());
  const int refused = PrepareCommand({.exclusive = true,
                                      .timeout = options.timeout,
                                      .label = "npuctl selftest",
                                      .probe = true});
  if (refused == kExitSickDevice) {
    const absl::StatusOr<v1::DaemonStatus> now = AskDaemon();
    findings.Fail(
        "health",
        "the NPU is sick: " + (now.ok() ? now->device().diagnosis() : ""),
        "see `npuctl doctor`");
    Conclude(options, findings);
  }
  if (refused != kExitOk) return refused;

  selftest::Assumptions assumptions(*machine, spec, work, findings);
  assumptions.Check(options.rerun);
  const std::string profile = FormatProfile(device, assumptions.profile());
  const int code =
      Conclude(options, findings,
               StrCat("\nnpud = ", Printable(daemon->version().release()),
                      "\ndesign = ", formats::DesignFormName(work.design.form),
                      ", ", work.design.columns, " columns, sha256 ",
                      Sha256Hex(work.design_bytes), "\n",
                      assumptions.transcript(), "\n", profile));
  NPUD_RETURN_IF_ERROR(Write(options.profile, profile));
  return code;
}

}  // namespace

int Selftest(const SelftestOptions& options) {
  const absl::StatusOr<int> code = Run(options);
  return code.ok() ? *code : npuctl::Fail(code.status());
}

}  // namespace npud
