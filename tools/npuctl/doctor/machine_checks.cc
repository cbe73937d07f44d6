#include "tools/npuctl/doctor/machine_checks.h"

#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"

namespace npud::doctor {
namespace {

using absl::StrCat;

constexpr char kLookAtDmesg[] =
    "look for amdxdna in `dmesg`, and reload it: `npuctl drain`, `modprobe -r "
    "amdxdna`, `modprobe amdxdna`, `npuctl resume`";

// As long as npud gives it.
constexpr absl::Duration kOpenTimeout = absl::Seconds(15);

bool Exists(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::optional<Device> CheckDriver(const std::string& selector,
                                  Findings& findings) {
  const std::string version = Attribute("/sys/module/amdxdna/version");
  if (version == "npusim") findings.set_simulated();
  if (ListDevices().empty()) {
    if (!Exists("/sys/module/amdxdna")) {
      findings.Fail("driver", "amdxdna is not loaded",
                    "run `modprobe amdxdna`; it needs Linux 6.14 or AMD's DKMS "
                    "package, and the NPU enabled in the BIOS");
      return std::nullopt;
    }
    findings.Ok("driver", "amdxdna is loaded");
    findings.Fail(
        "firmware",
        StrCat("the driver has taken no NPU, as when its firmware does not "
               "load; /lib/firmware/amdnpu is ",
               Exists("/lib/firmware/amdnpu") ? "there" : "missing"),
        "install the firmware that matches the driver (linux-firmware), check "
        "that the IOMMU is on, and reload amdxdna; `dmesg` has the cause");
    return std::nullopt;
  }
  absl::StatusOr<Device> device = FindDevice(selector);
  if (!device.ok()) {
    findings.Fail(
        "driver", std::string(device.status().message()),
        absl::IsNotFound(device.status())
            ? "give --device an index, address or node from `npuctl devices`"
            : "upgrade npud, or report this part");
    return std::nullopt;
  }
  findings.Ok("driver",
              StrCat("amdxdna", version.empty() ? "" : " ", version, " has ",
                     device->name, " (", GenerationName(device->generation),
                     ") at ", device->pci_address));
  const std::string firmware = Attribute(device->sysfs / "fw_version");
  findings.Ok("firmware", firmware.empty() ? "loaded" : firmware);
  return *std::move(device);
}

bool CheckIommu(const Device& device, Findings& findings) {
  if (Exists(device.sysfs / "iommu_group")) {
    findings.Ok("iommu", "the NPU is behind it");
    return true;
  }
  findings.Fail("iommu", "the IOMMU is off, so the NPU cannot be opened",
                "enable it in the BIOS, and take amd_iommu=off or iommu=off "
                "from the kernel's command line");
  return false;
}

// Takes the errno of an open, and returns EACCES for any want of access.
int CheckPermissions(const Device& device, int error, Findings& findings) {
  struct stat info;
  if (stat(device.node.c_str(), &info) != 0) {
    findings.Fail("permissions", StrCat(device.node, ": ", strerror(errno)),
                  "in a container, pass --device " + device.node);
    return EACCES;
  }
  const group* entry = getgrgid(info.st_gid);
  const std::string name = entry ? entry->gr_name : StrCat(info.st_gid);
  const std::string node = absl::StrFormat(
      "%s (mode %o, group %s)", device.node, info.st_mode & 0777, name);
  if (error != EACCES && error != EPERM) {
    findings.Ok("permissions", "this user may open " + node);
    return error;
  }
  findings.Fail(
      "permissions", "this user may not open " + node,
      StrCat(info.st_gid == 0 ? "give the node to the group render with a udev "
                                "rule, join that"
                              : "run `usermod -aG " + name + " $USER`",
             " and log in again; a container or a systemd unit must "
             "also allow the device"));
  return EACCES;
}

bool CheckXrt(const ProbeResult& survey, Findings& findings) {
  if (!survey.Has("xrt")) {
    findings.Fail("xrt", survey.failure,
                  survey.started ? "install the XRT that npud was built with"
                                 : "install the whole of npud on this machine");
    return false;
  }
  findings.Ok("xrt", survey.Text("xrt"));
  if (!survey.Has("plugin")) return true;
  if (survey.Text("plugin").empty()) {
    findings.Fail("plugin", "XRT has no NPU plug-in, so it sees no device",
                  "install libxrt_driver_xdna, of XRT's version and in its "
                  "folder (Debian: libxrt-npu2; AMD: xrt_plugin)");
    return false;
  }
  findings.Ok("plugin", survey.Text("plugin"));
  return true;
}

// The open is the test, since a capability or a cgroup may differ from the
// limit.
bool CheckMemlock(const Device& device, const ProbeResult& survey,
                  Findings& findings) {
  constexpr char kFix[] =
      "raise it: `ulimit -l unlimited`, memlock in /etc/security/limits.d, "
      "LimitMEMLOCK=infinity, or `docker --ulimit memlock=-1`";
  if (absl::StrContains(survey.failure, StrCat("(err=-", EAGAIN, ")"))) {
    findings.Fail("memlock", "XRT cannot lock the 64 MiB that an open needs",
                  kFix);
    return false;
  }
  if (!survey.Has("open_ms")) return true;
  rlimit limit = {};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur < (1 << 30) && geteuid() != 0 && !device.simulated) {
    findings.Warn("memlock",
                  StrCat("the limit of ", FormatBytes(limit.rlim_cur),
                         " must hold 64 MiB and all of a program's buffers"),
                  kFix);
  } else {
    findings.Ok("memlock", "XRT can lock its memory");
  }
  return true;
}

}  // namespace

std::optional<Machine> CheckMachine(const std::string& selector,
                                    Findings& findings) {
  const std::optional<Device> device = CheckDriver(selector, findings);
  if (!device) return std::nullopt;
  const bool iommu = CheckIommu(*device, findings);
  const std::optional<int> opened = TryOpen(device->node, kOpenTimeout);
  if (!opened) {
    findings.Fail(
        "open",
        StrCat("opening ", device->node, " has not returned after ",
               absl::FormatDuration(kOpenTimeout), ", so the driver is stuck"),
        "look for amdxdna in `dmesg`; if it cannot be reloaded, reboot");
    return std::nullopt;
  }
  const int error = CheckPermissions(*device, *opened, findings);
  const ProbeResult survey =
      RunProbe({"survey", device->pci_address}, kOpenTimeout);
  if (!CheckXrt(survey, findings) || !iommu || error == EACCES ||
      !CheckMemlock(*device, survey, findings)) {
    return std::nullopt;
  }
  if (error == EOPNOTSUPP) {
    findings.Fail("open",
                  StrCat("opening ", device->node,
                         " gives errno 95: the kernel could not bind this "
                         "process to the IOMMU (SVA)"),
                  "check that the IOMMU is enabled in the BIOS and that the "
                  "kernel has CONFIG_IOMMU_SVA; `dmesg` has the cause");
    return std::nullopt;
  }
  if (error != 0 || !survey.ok()) {
    findings.Fail(
        "open",
        error != 0 ? StrCat("cannot open ", device->node, ": ", strerror(error))
                   : survey.failure,
        kLookAtDmesg);
    return std::nullopt;
  }
  const std::string detail =
      StrCat(survey.Text("columns"), " columns; driver interface ",
             survey.Text("interface"),
             survey.Number("out_of_tree") > 0 ? ", out of tree" : "");
  if (survey.Number("user_pointers") > 0) {
    findings.Ok("open", detail);
  } else {
    findings.Warn("open", detail + "; no user pointers, so npud copies buffers",
                  "use a newer driver, if large jobs are too slow");
  }
  return Machine{*device, survey};
}

}  // namespace npud::doctor
