#include "common/os/container.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "common/base/user_id.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/unique_fd.h"

namespace npud {
namespace {

constexpr size_t kIdDigits = 64;
constexpr size_t kShownDigits = 12;
constexpr uint64_t kMostBytes = 16 << 20;

// The container that one folder of a path stands for, or nothing.
absl::string_view ContainerNamed(absl::string_view folder) {
  // podman's monitor runs beside its container.
  if (absl::StrContains(folder, "conmon")) return "";
  // Docker, podman, containerd and CRI-O: ID, or ENGINE-ID[.scope].
  for (const absl::string_view word :
       absl::StrSplit(folder, absl::ByAnyChar("-.:"))) {
    if (word.size() == kIdDigits &&
        std::ranges::all_of(word, absl::ascii_isxdigit))
      return word.substr(0, kShownDigits);
  }
  if (absl::ConsumePrefix(&folder, "lxc.payload.")) return folder;
  if (absl::ConsumePrefix(&folder, "systemd-nspawn@"))
    return absl::StripSuffix(folder, ".service");
  return absl::ConsumePrefix(&folder, "machine-") &&
                 absl::ConsumeSuffix(&folder, ".scope")
             ? folder
             : "";
}

// The first container in `paths` that is not in `own` too.
std::string FirstContainer(const std::string& paths, const std::string& own) {
  const auto folders = [](const std::string& text) {
    return absl::StrSplit(text, absl::ByAnyChar("/\n "), absl::SkipEmpty());
  };
  for (const absl::string_view folder : folders(paths)) {
    const absl::string_view name = ContainerNamed(folder);
    if (name.empty()) continue;
    const std::vector<absl::string_view> ours = folders(own);
    if (std::ranges::count(ours, name, ContainerNamed) == 0)
      return Printable(std::string(name), kIdDigits);
  }
  return "";
}

// An engine that uses no cgroups still mounts these from the container's
// folder.
std::string EnginesMounts(const std::string& mountinfo) {
  std::string sources;
  for (const absl::string_view line : absl::StrSplit(mountinfo, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() > 4 &&
        (fields[4] == "/etc/hostname" || fields[4] == "/run/.containerenv")) {
      absl::StrAppend(&sources, fields[3], "\n");
    }
  }
  return sources;
}

// In how many pid namespaces it has a number.
int64_t Depth(const ProcFiles& files) {
  const size_t start = files.status.find("\nNSpid:");
  if (start == std::string::npos) return 1;
  return std::ranges::count(
      files.status.substr(start, files.status.find('\n', start + 1) - start),
      '\t');
}

}  // namespace

Whereabouts Locate(const ProcFiles& process, const ProcFiles& viewer) {
  const bool deeper = Depth(process) > Depth(viewer);
  std::string container = FirstContainer(process.cgroup, viewer.cgroup);
  if (container.empty() && deeper) {
    container = FirstContainer(EnginesMounts(process.mountinfo),
                               EnginesMounts(viewer.mountinfo));
  }
  return {container, deeper || !container.empty()};
}

Whereabouts Locate(pid_t pid) {
  Whereabouts unknown = {kUnknownContainer, true};
  if (pid == 0) return unknown;
  bool whole = true;
  const auto read = [&whole](const std::string& path) {
    const absl::StatusOr<std::string> text = ReadFile(path, kMostBytes);
    whole &= text.ok();
    return text.value_or("");
  };
  // npud stays where it is.
  static ProcFiles& own = *new ProcFiles;
  if (own.status.empty()) {
    own = {read("/proc/self/cgroup"), read("/proc/self/status"),
           read("/proc/self/mountinfo")};
    if (!whole) own = {};
  }
  if (!whole) return unknown;
  const std::string folder = absl::StrCat("/proc/", pid, "/");
  if (access((folder + "cgroup").c_str(), R_OK) != 0) {
    // Its pid namespaces are all that hidepid leaves to be seen.
    const UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    const ProcFiles files = {
        .status = read(absl::StrCat("/proc/self/fdinfo/", pidfd.get()))};
    return whole && Depth(files) <= Depth(own) ? Whereabouts() : unknown;
  }
  ProcFiles files = {read(folder + "cgroup"), read(folder + "status")};
  if (Locate(files, own) == Whereabouts{"", true})
    files.mountinfo = read(folder + "mountinfo");
  // Last, since the kernel shows an exiting process as in no cgroup.
  const std::optional<ProcessStat> stat = ReadProcessStat(pid);
  return whole && stat && !stat->exiting ? Locate(files, own) : unknown;
}

}  // namespace npud
