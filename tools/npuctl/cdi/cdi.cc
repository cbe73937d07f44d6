#include "tools/npuctl/cdi/cdi.h"

#include <grp.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cpp/output_file.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/file.h"
#include "common/os/unix_socket.h"
#include "tools/npuctl/common/json.h"
#include "tools/npuctl/common/terminal.h"

namespace npud {
namespace {

namespace fs = std::filesystem;
using npuctl::Json;

// client/gate/container.preload names this too.
constexpr char kGateFolder[] = "/run/npud-lib";

// Folders are mounted, since a restart or an upgrade replaces their files.
Json Mount(const fs::path& host, const fs::path& container) {
  return {{"hostPath", host.native()},
          {"containerPath", container.native()},
          {"options", {"bind", "ro", "nosuid", "nodev"}}};
}

// Before npud has made its socket, it is the service's.
std::optional<gid_t> GroupOf(const fs::path& socket) {
  struct stat info;
  if (stat(socket.c_str(), &info) == 0) return info.st_gid;
  const group* users = getgrnam("npud-users");
  return users == nullptr ? std::nullopt : std::optional(users->gr_gid);
}

absl::Status Write(const CdiOptions& options) {
  NPUD_ASSIGN_OR_RETURN(const Device device, FindDevice(options.device));
  NPUD_ASSIGN_OR_RETURN(const std::string spec, CdiSpec(device));
  NPUD_ASSIGN_OR_RETURN(const auto file,
                        client::OutputFile::Open(options.path));
  NPUD_RETURN_IF_ERROR(file->Write({spec}));
  return file->Commit();
}

}  // namespace

absl::StatusOr<std::string> CdiSpec(const Device& device) {
  struct stat node;
  if (stat(device.node.c_str(), &node) != 0)
    return ErrnoError(errno, "cannot find " + device.node);
  NPUD_ASSIGN_OR_RETURN(const fs::path gate, InstalledPath("lib/npud"));
  const fs::path preload = gate / "container.preload";
  std::error_code error;
  if (!fs::exists(preload, error)) {
    return absl::NotFoundError(Quoted(preload.native()) +
                               " is missing; reinstall npud");
  }
  const fs::path socket = fs::absolute(DaemonSocketPath(), error);
  if (!fs::is_directory(socket.parent_path(), error)) {
    return absl::NotFoundError(absl::StrCat(
        "npud's socket has no folder ", Quoted(socket.parent_path().native()),
        "; start npud.socket, or set NPUD_SOCKET"));
  }
  // Engines pass over root's group.
  std::set<gid_t> groups = {node.st_gid, GroupOf(socket).value_or(0)};
  groups.erase(0);
  const fs::path usual(kDefaultSocket);
  Json edits = {
      {"deviceNodes", Json::array({{{"path", device.node},
                                    {"type", "c"},
                                    {"major", major(node.st_rdev)},
                                    {"minor", minor(node.st_rdev)},
                                    {"fileMode", node.st_mode & 0777},
                                    {"gid", node.st_gid}}})},
      {"additionalGids", groups},
      // Unlike LD_PRELOAD, the file is not lost with the environment.
      {"mounts",
       {Mount(socket.parent_path(), usual.parent_path()),
        Mount(gate, kGateFolder), Mount(preload, "/etc/ld.so.preload")}}};
  if (socket.filename() != usual.filename()) {
    edits["env"] = Json::array(
        {absl::StrCat(kSocketVariable, "=",
                      (usual.parent_path() / socket.filename()).native())});
  }
  // The first version with additionalGids.
  return npuctl::Dump(
      {{"cdiVersion", "0.7.0"},
       {"kind", kCdiKind},
       {"devices",
        Json::array({{{"name", "shared"}, {"containerEdits", edits}}})}});
}

int WriteCdiSpec(const CdiOptions& options) {
  const absl::Status status = Write(options);
  return status.ok() ? kExitOk : npuctl::Fail(status);
}

}  // namespace npud
