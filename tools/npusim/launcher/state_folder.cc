#include "tools/npusim/launcher/state_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/unique_fd.h"
#include "tools/npusim/model/layout.h"
#include "tools/npusim/model/tokens.h"

namespace npud::sim {
namespace {

namespace fs = std::filesystem;

constexpr char kContextLimit[] = "/parameters/context_limit";
constexpr char kAutosuspendDelay[] = "/power/autosuspend_delay_ms";
// The mode of those files, which any user's launch may change.
constexpr mode_t kPublished = 0666;

absl::Status Failure(int error, const char* verb, const fs::path& path) {
  return absl::ErrnoToStatus(
      error, absl::StrCat("cannot ", verb, " ", Quoted(path.native())));
}

const char* ProductName(const Identity& identity) {
  const bool by_codename = identity.driver == Driver::kOutOfTree;
  switch (identity.pci_device << 8 | identity.pci_revision) {
    case 0x150200:
      return by_codename ? "NPU Phoenix" : "RyzenAI-npu1";
    case 0x17f010:
      return by_codename ? "NPU Strix" : "RyzenAI-npu4";
    case 0x17f011:
      return by_codename ? "NPU Strix Halo" : "RyzenAI-npu5";
    case 0x17f020:
      return by_codename ? "NPU Krackan" : "RyzenAI-npu6";
    default:
      return "RyzenAI-unknown";
  }
}

// Throws fs::filesystem_error.
void WriteTree(const std::string& root, const Identity& identity) {
  const auto file = [&](const std::string& path, const std::string& text,
                        mode_t mode = 0444) {
    const fs::path real = root + path;
    fs::create_directories(real.parent_path());
    if (!(std::ofstream(real) << text << std::flush)) {
      throw fs::filesystem_error("", {errno, std::generic_category()});
    }
    fs::permissions(real, static_cast<fs::perms>(mode));
  };
  // Relative, so that the kernel follows it within the tree.
  const auto link = [&](const fs::path& path, const fs::path& target) {
    fs::create_directories(root + path.parent_path().native());
    fs::create_symlink(target.lexically_relative(path.parent_path()),
                       root + path.native());
  };
  const std::string device = kDeviceFolder;
  const std::string node = device + "/accel/accel0";
  const std::pair<const char*, std::string> attributes[] = {
      {"npusim", "1"},
      {"vendor", "0x1022"},
      {"device", absl::StrFormat("0x%04x", identity.pci_device)},
      {"revision", absl::StrFormat("0x%02x", identity.pci_revision)},
      {"subsystem_vendor", "0x1022"},
      {"subsystem_device", absl::StrFormat("0x%04x", identity.pci_device)},
      {"class", "0x118000"},
      {"device_type", "0"},
      {"fw_version", "0.0.0.0"},
      {"vbnv", ProductName(identity)},
  };
  for (const auto& [name, value] : attributes) {
    file(absl::StrCat(device, "/", name), value + "\n");
  }
  file(node + "/dev", "261:0\n");
  file(kNodePath, "", kNodeMode);
  link(node + "/device", device);
  link(device + "/driver", kDriverFolder);
  link(kBusLink, device);
  // Only its presence is modelled.
  fs::create_directories(root + device + "/iommu_group");
  link(kDriverFolder / fs::path(device).filename(), device);
  link(fs::path(kDriverFolder) / "module", kModuleFolder);
  link(fs::path(kClassFolder) / "accel0", node);
  link(kNumberLink, node);
  const std::string module = kModuleFolder;
  file(module + "/version", "npusim\n");
  if (identity.driver == Driver::kOutOfTree) {
    file(module + "/parameters/hwctx_limit",
         absl::StrCat(identity.firmware_contexts(), "\n"));
    file(module + kContextLimit, "", kPublished);
  }
  if (identity.driver == Driver::kStaging ||
      identity.driver == Driver::kMainline010) {
    file(module + "/parameters/tdr_timeout_ms", "2000\n", 0400);
  }
  file(device + kAutosuspendDelay, "", kPublished);
}

// Builds the device aside, so that it appears whole or not at all.
absl::Status Build(const fs::path& root, const Identity& identity) {
  const mode_t mask = umask(022);
  const absl::Cleanup restore = [&] { umask(mask); };
  std::error_code error;
  fs::create_directories(root.parent_path(), error);
  if (error) return Failure(error.value(), "create", root.parent_path());
  NPUD_ASSIGN_OR_RETURN(const auto draft,
                        TemporaryFolder::Create(root.parent_path()));
  try {
    WriteTree(draft.path(), identity);
  } catch (const fs::filesystem_error& failure) {
    return Failure(failure.code().value(), "write in", root.parent_path());
  }
  const std::string state = draft.path().native() + kStatePath;
  if (SharedDevice::Create(state.c_str(), identity) == nullptr) {
    return Failure(errno, "write in", root.parent_path());
  }
  fs::rename(draft.path(), root, error);
  // If another launch came first, its device serves.
  if (error && error.value() != ENOTEMPTY && error.value() != EEXIST) {
    return Failure(error.value(), "create", root);
  }
  return absl::OkStatus();
}

void PublishSettings(const Machine& machine) {
  // In place and never shorter than before, so a reader finds no empty file.
  const auto publish = [&](const char* folder, const char* name,
                           int64_t value) {
    std::fstream(absl::StrCat(machine.root.native(), folder, name))
        << absl::StrFormat("%-10d\n", value);
  };
  const Settings settings = machine.device->settings();
  publish(kModuleFolder, kContextLimit, settings.contexts);
  publish(kDeviceFolder, kAutosuspendDelay,
          settings.autosuspend == 0 ? -1 : settings.autosuspend / kMillisecond);
  machine.device->sleeps() = settings.sleeps;
}

}  // namespace

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create(
    const fs::path& parent) {
  std::string path = parent / "npusim.XXXXXX";
  if (mkdtemp(path.data()) == nullptr)
    return Failure(errno, "write in", parent);
  TemporaryFolder folder(path);
  if (chmod(path.c_str(), 0755) != 0) return Failure(errno, "share", path);
  return folder;
}

TemporaryFolder::TemporaryFolder(fs::path path) : path_(std::move(path)) {}

TemporaryFolder::TemporaryFolder(TemporaryFolder&& other) noexcept
    : path_(std::exchange(other.path_, {})) {}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

absl::StatusOr<Machine> Join(const fs::path& folder, const Request& request) {
  std::error_code error;
  const fs::path root = folder / "machine";
  if (!fs::exists(root, error)) {
    NPUD_RETURN_IF_ERROR(Build(root, request.NewIdentity()));
  }
  Machine machine{fs::canonical(root, error)};
  if (error) return Failure(error.value(), "use", root);
  machine.device = SharedDevice::Attach((root.native() + kStatePath).c_str());
  if (machine.device == nullptr) {
    if (errno != EPROTO) return Failure(errno, "use the device in", folder);
    return absl::FailedPreconditionError(absl::StrCat(
        Quoted(root.native()),
        " is damaged, or from another boot or version of npusim; remove it"));
  }
  NPUD_RETURN_IF_ERROR(request.Check(machine.device->identity()));
  machine.device->Update([&](Device& device) { request.Apply(device); });
  PublishSettings(machine);
  return machine;
}

std::string Report(const Machine& machine) {
  const std::string node_path = machine.root.native() + kNodePath;
  const UniqueFd node(open(node_path.c_str(), O_RDONLY | O_CLOEXEC));
  Reap(*machine.device, node.get());
  const bool open = AnyOpen(node.get());
  return machine.device->Update([&](Device& device) {
    const Counters& counters = device.counters;
    const std::pair<const char*, uint64_t> numbers[] = {
        {"contexts_created", counters.contexts_created},
        {"contexts_peak", counters.contexts_peak},
        {"contexts_live", device.context_count},
        {"creations_refused", counters.creations_refused},
        {"creations_overlapping", counters.creations_overlapping},
        {"unsafe_listings", counters.unsafe_listings},
        {"runs", counters.runs},
        {"stray_accesses", counters.stray_accesses},
        {"timeouts", counters.timeouts},
        {"context_switches", counters.context_switches},
        {"opens", counters.opens},
        {"queries", counters.queries},
        {"suspends", counters.suspends},
        {"kernel_errors", counters.kernel_errors},
    };
    std::string json =
        absl::StrFormat("{\n  \"device\": \"%s\",\n  \"driver\": \"%s\",\n",
                        GenerationName(device.identity.generation),
                        device.identity.family().name);
    for (const auto& [name, value] : numbers) {
      absl::StrAppendFormat(&json, "  \"%s\": %d,\n", name, value);
    }
    return absl::StrCat(
        json,
        "  \"in_use\": ", open || device.context_count > 0 ? "true" : "false",
        ",\n  \"wedged\": ", device.settings.wedged ? "true" : "false",
        "\n}\n");
  });
}

}  // namespace npud::sim
