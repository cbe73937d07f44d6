#include "tools/npuctl/exec/preload.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/gate/protocol.h"
#include "common/os/file.h"

namespace npud {
namespace {

namespace fs = std::filesystem;

constexpr char kGateName[] = "libnpud_gate.so";
constexpr char kAsanOption[] = "verify_asan_link_order=0";

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The loader maps a file that was cut short, and then dies of SIGBUS.
bool IsWhole(const std::string& library) {
  Elf64_Ehdr header;
  if (library.size() < sizeof(header)) return false;
  std::memcpy(&header, library.data(), sizeof(header));
  return header.e_shoff + header.e_shnum * header.e_shentsize <= library.size();
}

absl::Status CheckLoads(const fs::path& gate) {
  const auto failure = [&](const std::string& why) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot load the gate ", Quoted(gate.native()), ": ",
                     Printable(why), "; reinstall npud"));
  };
  const auto bytes = ReadFile(gate, 64 << 20);
  if (!bytes.ok()) return failure(std::string(bytes.status().message()));
  if (!IsWhole(*bytes)) return failure("it is damaged");
  void* library = dlopen(gate.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return failure(dlerror());
  const auto* version =
      static_cast<const uint32_t*>(dlsym(library, "npud_gate_version"));
  if (version == nullptr || *version != gate::kVersion) {
    return failure("it is not of this version");
  }
  return absl::OkStatus();
}

// Whether only this user can have put anything in it.
bool MakeOwnFolder(const fs::path& folder) {
  // Other users may read it, for a command that changes its user.
  if (mkdir(folder.c_str(), 0700) == 0) chmod(folder.c_str(), 0755);
  struct stat info;
  return lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
         info.st_uid == geteuid() && (info.st_mode & 0022) == 0;
}

// LD_PRELOAD has no quoting, so an awkward path is reached through a link. That
// stays, because the command's descendants may outlive it.
absl::StatusOr<fs::path> PreloadablePath(const fs::path& gate) {
  const auto is_plain = [](const fs::path& path) {
    return path.is_absolute() &&
           path.native().find_first_of(" :$") == std::string::npos;
  };
  if (is_plain(gate)) return gate;
  const std::string name =
      absl::StrCat("npud-gate-", geteuid(), "-",
                   absl::Hex(std::hash<std::string>()(gate.native())));
  for (const fs::path parent : {Variable("TMPDIR"), std::string("/tmp")}) {
    fs::path link = parent / name / kGateName;
    if (!is_plain(link) || !MakeOwnFolder(link.parent_path())) continue;
    std::error_code exists_already;
    fs::create_symlink(gate, link, exists_already);
    if (fs::read_symlink(link, exists_already) == gate) return link;
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "LD_PRELOAD cannot name ", Quoted(gate.native()),
      ", and no link to it can be made; set TMPDIR to a writable folder, or "
      "install npud in a path without spaces, colons and dollar signs"));
}

}  // namespace

absl::Status PreloadGate() {
  // A second gate would wait for the turn that the first one has.
  std::vector<std::string> preloads = absl::StrSplit(
      Variable("LD_PRELOAD"), absl::ByAnyChar(" :"), absl::SkipEmpty());
  std::erase_if(preloads, [](const std::string& preload) {
    return fs::path(preload).filename() == kGateName;
  });
  // In a container that has npud's device, every program has one already.
  if (!absl::StrContains(ReadFile("/etc/ld.so.preload", 1 << 16).value_or(""),
                         kGateName)) {
    NPUD_ASSIGN_OR_RETURN(const fs::path folder, InstalledPath("lib/npud"));
    NPUD_ASSIGN_OR_RETURN(const fs::path gate,
                          PreloadablePath(folder / kGateName));
    NPUD_RETURN_IF_ERROR(CheckLoads(gate));
    preloads.insert(preloads.begin(), gate);
  }
  std::string asan = Variable("ASAN_OPTIONS");
  if (!absl::StrContains(asan, kAsanOption)) {
    absl::StrAppend(&asan, asan.empty() ? "" : ":", kAsanOption);
  }
  if (setenv("LD_PRELOAD", absl::StrJoin(preloads, ":").c_str(), 1) != 0 ||
      setenv("ASAN_OPTIONS", asan.c_str(), 1) != 0) {
    return absl::ErrnoToStatus(errno, "cannot set the environment");
  }
  return absl::OkStatus();
}

}  // namespace npud
