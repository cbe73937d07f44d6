#include "tools/npuctl/doctor/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/version.h"
#include "common/os/stopping_file.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/common/cells.h"
#include "tools/npuctl/common/daemon_link.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/doctor/engine_checks.h"
#include "tools/npuctl/doctor/machine_checks.h"
#include "tools/npuctl/exec/exec.h"

namespace npud {
namespace {

using absl::StrCat;
using doctor::Findings;
using doctor::Machine;
using Daemon = absl::StatusOr<v1::DaemonStatus>;

constexpr char kReload[] =
    "look for amdxdna in `dmesg`, and reload it between `npuctl drain` and "
    "`npuctl resume`; if that does not help, power the machine off and on";

Daemon AskDaemon() {
  NPUD_ASSIGN_OR_RETURN(const auto link,
                        npuctl::DaemonLink::Open(absl::Seconds(15)));
  return link->Status(/*cached=*/false);
}

// A container can have the host's sysfs without the node.
bool SeesDevice() {
  return std::ranges::any_of(ListDevices(), [](const Device& device) {
    return access(device.node.c_str(), F_OK) == 0;
  });
}

const char* FixForSocket(const absl::Status& error) {
  if (absl::IsPermissionDenied(error)) {
    return "run `usermod -aG npud-users $USER` and log in again";
  }
  if (absl::StartsWith(error.message(), kCannotStart)) {
    return "mend that, and run `systemctl restart npud`";
  }
  if (absl::StrContains(error.message(), kStopping)) {
    return "wait for those jobs, or end their processes";
  }
  return "run `systemctl enable --now npud.socket`; if it is enabled, see "
         "`journalctl -u npud`";
}

void CheckSocket(const Daemon& daemon, Findings& findings) {
  if (!daemon.ok()) {
    return findings.Fail("socket", std::string(daemon.status().message()),
                         FixForSocket(daemon.status()));
  }
  const std::string release = daemon->version().release();
  const std::string detail = StrCat("npud ", release, " (pid ", daemon->pid(),
                                    ") answers at ", DaemonSocketPath());
  if (release == kVersion) return findings.Ok("socket", detail);
  findings.Warn("socket", StrCat(detail, ", but npuctl is ", kVersion),
                "upgrade the older one, and restart npud");
}

bool CheckGate(Findings& findings) {
  const absl::Status status =
      PrepareGate({.timeout = "3s", .label = "npuctl doctor", .probe = true});
  if (status.ok()) {
    findings.Ok("gate", "it loads, and its socket answers");
  } else {
    findings.Fail("gate", std::string(status.message()),
                  "install libnpud_gate.so with npuctl; in a container, mount "
                  "the socket's whole folder");
  }
  return status.ok();
}

void CheckOutsiders(const Daemon& daemon, const std::optional<Machine>& machine,
                    Findings& findings) {
  if (!daemon.ok() && !machine) {
    return findings.Skip("outsiders", "nothing can count them");
  }
  const double count = daemon.ok() ? daemon->budget().outsiders()
                                   : machine->survey.Number("contexts");
  if (count <= 0) return findings.Ok("outsiders", "none");
  const std::string pids = machine ? machine->survey.Text("pids") : "";
  findings.Warn(
      "outsiders",
      StrCat("programs outside npud have ",
             Counted(static_cast<uint64_t>(count), "context"),
             pids.empty() ? "" : "; the driver lists contexts for pid ", pids),
      "start them with `npuctl exec --`; `fuser -v /dev/accel/*` names them");
}

void CheckHolders(const v1::DaemonStatus& status, absl::Duration long_wait,
                  Findings& findings) {
  const auto time = [](uint64_t ms) {
    return npuctl::ShortTime(absl::Milliseconds(ms));
  };
  std::vector<std::string> hogs;
  std::string jobs;
  bool ignored_npud = false;
  for (const v1::Hold& hold : status.holds()) {
    if (absl::Milliseconds(hold.blocking_ms()) < long_wait && !hold.ending())
      continue;
    const v1::Owner& owner = hold.owner();
    hogs.push_back(StrCat("job ", hold.job(), " (", Quoted(owner.label()), ", ",
                          npuctl::UserName(owner.uid(), owner.container()),
                          owner.pid() == 0 ? "" : StrCat(", pid ", owner.pid()),
                          ") has held the NPU for ", time(hold.held_ms()),
                          " and kept others waiting for ",
                          time(hold.blocking_ms()),
                          hold.ending() ? ", though it was told to end" : ""));
    absl::StrAppend(&jobs, " ", hold.job());
    ignored_npud |= hold.ending();
  }
  if (hogs.empty())
    return findings.Ok("holders", "none has kept others waiting for long");
  findings.Warn(
      "holders", absl::StrJoin(hogs, "; "),
      StrCat("run `", ignored_npud ? "sudo " : "", "npuctl kill", jobs,
             ignored_npud ? "`" : "`; npud's setting max-hold can do that"));
}

void CheckHistory(const v1::DaemonStatus& status, Findings& findings) {
  if (!status.history_fault().empty()) {
    findings.Warn("history", status.history_fault(),
                  "see `journalctl -u npud`; jobs run as usual");
  } else if (status.history_file().empty()) {
    findings.Ok("history", "it is kept in memory only; see `npud --history`");
  } else {
    findings.Ok("history", "it is stored in " + status.history_file());
  }
}

// Returns whether npud knows of anything wrong.
bool ReportKnownIllness(const v1::DaemonStatus& status, Findings& findings) {
  const v1::Device& device = status.device();
  const std::string state =
      StrCat("npud says that the NPU is ", device.state(),
             device.diagnosis().empty() ? "" : ": ", device.diagnosis());
  if (device.state().starts_with("drain")) {
    findings.Warn("health", state, "run `npuctl resume`");
  } else if (!device.diagnosis().empty()) {
    findings.Fail("health", state, kReload);
  } else if (device.state() != "ready") {
    findings.Warn("health", state, "ask again in a few seconds");
  } else if (status.budget().lost() > 0) {
    findings.Warn(
        "health",
        StrCat("the driver has lost ", status.budget().lost(), " of its slots"),
        kReload);
  } else {
    return false;
  }
  return true;
}

// An idle npud learns of a wedged NPU only from the next creation, so make one:
// in its turn, or without npud only on an empty device.
void CheckHealth(const Daemon& daemon, const std::optional<Machine>& machine,
                 bool gated, Findings& findings) {
  if (daemon.ok() && ReportKnownIllness(*daemon, findings)) return;
  const bool may_create =
      machine && (daemon.ok() ? gated && daemon->queue().empty() &&
                                    daemon->device().pci_address() ==
                                        machine->device.pci_address
                              : absl::IsUnavailable(daemon.status()) &&
                                    machine->survey.Number("contexts") == 0);
  if (may_create) {
    const doctor::ProbeResult result = doctor::RunProbe(
        {"create", machine->device.pci_address}, absl::Seconds(20),
        daemon.ok() ? doctor::Gating::kGated : doctor::Gating::kDirect);
    if (result.ok()) return findings.Ok("health", "the NPU creates a context");
    if (result.exit_code != kExitQueueDeadline) {
      return findings.Fail("health", result.failure, kReload);
    }
  }
  if (daemon.ok()) return findings.Ok("health", "npud knows of no fault");
  findings.Skip("health", "it takes npud, or an NPU that opens and is empty");
}

}  // namespace

int Doctor(const DoctorOptions& options) {
  const absl::StatusOr<absl::Duration> long_wait =
      npuctl::ForFlag("--long-wait", ParseTime(options.long_wait));
  if (!long_wait.ok()) return npuctl::Fail(long_wait.status());
  Findings findings;
  const Daemon daemon = AskDaemon();
  if (daemon.ok() && daemon->device().simulated()) findings.set_simulated();
  std::optional<Machine> machine;
  if (daemon.ok() && daemon->device().state() == "ready" && !SeesDevice()) {
    findings.Skip("driver",
                  "no NPU is visible here, so only npud's clients can run");
  } else if (daemon.ok() && daemon->device().state().starts_with("drain")) {
    findings.Skip("driver", "an open would get in the way of a reload");
  } else {
    machine = doctor::CheckMachine(options.device.empty() && daemon.ok()
                                       ? daemon->device().pci_address()
                                       : options.device,
                                   findings);
  }
  if (machine) doctor::CheckEngines(machine->device, findings);
  CheckSocket(daemon, findings);
  const bool gated = daemon.ok() && machine && CheckGate(findings);
  CheckOutsiders(daemon, machine, findings);
  if (daemon.ok()) {
    CheckHolders(*daemon, *long_wait, findings);
    CheckHistory(*daemon, findings);
  }
  CheckHealth(daemon, machine, gated, findings);
  const int code =
      npuctl::Print(options.json ? findings.Json() : findings.Text());
  return findings.failed() ? kExitJobFailed : code;
}

}  // namespace npud
