#include "tools/npuctl/doctor/engine_checks.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/cdi/cdi.h"
#include "tools/npuctl/doctor/probe.h"

namespace npud::doctor {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using nlohmann::json;

constexpr absl::Duration kPatience = absl::Seconds(10);
// What XRT locks as it opens the NPU.
constexpr uint64_t kHeapBytes = 64 << 20;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string Text(const fs::path& path) {
  return ReadFile(path, 1 << 20).value_or("");
}

// The value at `pointer` in a file of JSON, or null.
json Setting(const fs::path& file, const char* pointer) {
  const json all = json::parse(Text(file), nullptr, /*allow_exceptions=*/false);
  const json::json_pointer place(pointer);
  return all.is_object() && all.contains(place) ? all[place] : json();
}

// The words that follow `key` on its line.
std::vector<std::string> WordsAfter(const std::string& text,
                                    const std::string& key) {
  const size_t start = text.find(key);
  if (start == std::string::npos) return {""};
  const std::string rest = text.substr(start + key.size());
  std::vector<std::string> words =
      absl::StrSplit(rest.substr(0, rest.find('\n')), absl::ByAnyChar(" \t=."),
                     absl::SkipEmpty());
  words.emplace_back();
  return words;
}

// Its path, or nothing. Daemons are often not on a user's PATH.
std::string Find(const char* program) {
  for (const auto folder : absl::StrSplit(Variable("PATH") + ":/usr/sbin", ':',
                                          absl::SkipEmpty())) {
    const std::string path = StrCat(folder, "/", program);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

std::optional<std::pair<std::string, std::string>> SpecFault(
    const Device& device) {
  const absl::StatusOr<std::string> wanted = CdiSpec(device);
  if (!wanted.ok())
    return {{std::string(wanted.status().message()), "mend that"}};
  // Engines prefer the first.
  for (const char* path : {"/run/cdi/npud.json", "/etc/cdi/npud.json"}) {
    if (access(path, F_OK) != 0) continue;
    if (Setting(path, "") == json::parse(*wanted)) return std::nullopt;
    return {{StrCat(path, " is not what `npuctl cdi` prints now"),
             StrCat("run `sudo npuctl cdi ", path, "`")}};
  }
  return {
      {"there is no CDI spec for npud", "run `sudo systemctl start npud-cdi`"}};
}

// It is on by default since Docker 28.2.
bool DockerHasCdi(const std::string& dockerd) {
  const json set = Setting("/etc/docker/daemon.json", "/features/cdi");
  if (set.is_boolean()) return set;
  const auto words =
      WordsAfter(Ask({dockerd, "--version"}, kPatience), "version");
  std::pair<int, int> version;
  return words.size() > 2 && absl::SimpleAtoi(words[0], &version.first) &&
         absl::SimpleAtoi(words[1], &version.second) &&
         version >= std::pair(28, 2);
}

void CheckCdi(const Device& device, Findings& findings) {
  std::vector<std::string> faults;
  std::vector<std::string> fixes;
  const auto add = [&](std::string fault, std::string fix) {
    faults.push_back(std::move(fault));
    fixes.push_back(std::move(fix));
  };
  if (const auto fault = SpecFault(device)) add(fault->first, fault->second);
  if (const std::string dockerd = Find("dockerd");
      !dockerd.empty() && !DockerHasCdi(dockerd)) {
    add("Docker has CDI off",
        R"(put "features": {"cdi": true} in /etc/docker/daemon.json, and restart docker)");
  }
  // Docker's own containerd needs no such setting.
  if (const std::string containerd = Find("containerd");
      !containerd.empty() && !Find("kubelet").empty() &&
      WordsAfter(Ask({containerd, "config", "dump"}, kPatience),
                 "enable_cdi")[0] == "false") {
    add("containerd has CDI off, so pods start without the NPU",
        "set enable_cdi = true in /etc/containerd/config.toml, and restart "
        "containerd");
  }
  if (faults.empty())
    return findings.Ok("cdi", StrCat("containers can join with --device ",
                                     kCdiKind, "=shared"));
  findings.Warn("cdi", absl::StrJoin(faults, "; "), absl::StrJoin(fixes, "; "));
}

// A container inherits the limit of the daemon that starts it.
void CheckEngineMemlock(Findings& findings) {
  const bool docker_sets_it =
      !Setting("/etc/docker/daemon.json", "/default-ulimits/memlock").is_null();
  std::vector<std::string> low;
  bool any = false;
  for (const pid_t pid : ListProcesses()) {
    const std::string name = Attribute(StrCat("/proc/", pid, "/comm"));
    if (name != "containerd" && name != "crio") continue;
    any = true;
    uint64_t bytes = 0;
    const std::string limits = Text(StrCat("/proc/", pid, "/limits"));
    if (absl::SimpleAtoi(WordsAfter(limits, "Max locked memory")[0], &bytes) &&
        bytes <= kHeapBytes && !(docker_sets_it && Find("kubelet").empty())) {
      low.push_back(StrCat(name, " (pid ", pid, ") gives containers ",
                           FormatBytes(bytes)));
    }
  }
  if (!any) return;
  if (low.empty())
    return findings.Ok("engine-memlock", "containers may lock what XRT needs");
  findings.Warn(
      "engine-memlock",
      absl::StrJoin(low, ", ") + " of locked memory, and XRT needs over 64 MiB",
      "set LimitMEMLOCK=infinity with `systemctl edit` on that service, "
      "or pass `--ulimit memlock=-1`");
}

// A rootless container has none of its user's further groups.
void CheckRootless(const Device& device, Findings& findings) {
  const auto needs_group = [](const std::string& path) {
    struct stat info;
    return stat(path.c_str(), &info) == 0 && (info.st_mode & S_IWOTH) == 0 &&
           info.st_uid != geteuid() && info.st_gid != getegid();
  };
  const std::string config = Variable("XDG_CONFIG_HOME").empty()
                                 ? Variable("HOME") + "/.config"
                                 : Variable("XDG_CONFIG_HOME");
  const std::vector<std::string> files = {
      Variable("CONTAINERS_CONF"), config + "/containers/containers.conf",
      "/etc/containers/containers.conf"};
  const bool keeps = std::ranges::any_of(files, [](const std::string& file) {
    for (const auto line : absl::StrSplit(Text(file), '\n')) {
      if (absl::StrContains(line.substr(0, line.find('#')),
                            "run.oci.keep_original_groups=1"))
        return true;
    }
    return false;
  });
  if (keeps || (!needs_group(DaemonSocketPath()) && !needs_group(device.node)))
    return findings.Ok("rootless",
                       "podman's containers keep the groups that they need");
  findings.Warn(
      "rootless",
      "rootless podman drops the groups that own npud's socket and the NPU",
      "pass `--group-add keep-groups`, or put annotations = "
      "[\"run.oci.keep_original_groups=1\"] in containers.conf; both need "
      "crun");
}

}  // namespace

void CheckEngines(const Device& device, Findings& findings) {
  const bool podman = !Find("podman").empty();
  if (!podman && Find("dockerd").empty() && Find("kubelet").empty()) return;
  CheckCdi(device, findings);
  CheckEngineMemlock(findings);
  if (podman && geteuid() != 0) CheckRootless(device, findings);
}

}  // namespace npud::doctor
