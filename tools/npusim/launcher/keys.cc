#include "tools/npusim/launcher/keys.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/file.h"
#include "tools/npusim/model/contexts.h"
#include "tools/npusim/model/schedule.h"

namespace npud::sim {
namespace {

struct Range {
  int64_t least, most;
  int64_t unit = 1;  // A unit above 1 admits fractions.
};

constexpr Range kSwitch{0, 1};
constexpr Range kCount{0, 1'000'000'000};
constexpr Range kMs{0, 86'400'000, kMillisecond};
constexpr Range kUs{0, 86'400'000'000, kMicrosecond};

struct Key {
  absl::string_view name;
  std::variant<int64_t Settings::*, Countdown Settings::*> member;
  Range range;
  absl::string_view meaning;
};

// clang-format off
constexpr Key kKeys[] = {
    {"contexts", &Settings::contexts, {0, kMaxContexts}, "the machine's limit on hardware contexts"},
    {"heap_mib", &Settings::heap_mib, {64, 512}, "how far each open file's heap can grow"},
    {"memlock_kib", &Settings::memlock_kib, {kUnlimited, int64_t{1} << 40}, "each process's memlock limit; -1 is none"},
    {"user_pointers", &Settings::user_pointers, kSwitch, "0 refuses to wrap the caller's memory"},
    {"partitions", &Settings::partitions, kSwitch, "1 gives contexts columns by their width"},
    {"single_open", &Settings::single_open, kSwitch, "1 refuses a process's second open"},
    {"open_ms", &Settings::open, kMs, "time to open the device"},
    {"create_ms", &Settings::create, kMs, "time to create a context"},
    {"destroy_ms", &Settings::destroy, kMs, "time to destroy a context"},
    {"dispatch_us", &Settings::dispatch, kUs, "time for a run that moves no data"},
    {"switch_us", &Settings::context_switch, kUs, "time to switch to a small design's context"},
    {"channel_mbps", &Settings::channel_mbps, kCount, "MB/s of one DMA channel; 0 is unlimited"},
    {"dma_mbps", &Settings::dma_mbps, kCount, "MB/s in each direction; 0 is unlimited"},
    {"watchdog_ms", &Settings::watchdog, kMs, "time until a run is killed; 0 is never"},
    {"autosuspend_ms", &Settings::autosuspend, kMs, "idle time until all state is lost; 0 is never"},
    {"resume_ms", &Settings::resume, kMs, "time to wake up again"},
    {"swap_out_ms", &Settings::swap_out, kMs, "idle time until a context's state is lost; 0 is never"},
    {"spin_us", &Settings::spin, {0, 10'000, kMicrosecond}, "CPU time that a wait spends on ending exactly"},
    {"iommu", &Settings::iommu, kSwitch, "0 turns the IOMMU off, so every open fails"},
    {"firmware", &Settings::firmware, kSwitch, "0 leaves the driver loaded but bound to no device"},
    {"access", &Settings::access, kSwitch, "0 fails every open with EACCES"},
    {"plugin", &Settings::plugin, kSwitch, "0 hides XRT's NPU plug-in"},
    {"present", &Settings::present, kSwitch, "0 unloads the driver, and 1 loads it again"},
    {"wedged", &Settings::wedged, kSwitch, "1 makes the firmware refuse every creation and submission"},
    {"silent", &Settings::silent, kSwitch, "1 leaves management messages unanswered until the firmware restarts"},
    {"reply_timeout_ms", &Settings::reply_timeout, kMs, "how long the driver waits for such an answer"},
    {"sleeps", &Settings::sleeps, {0, 100'000}, "how often the system has slept for a minute; raise it for one more"},
    {"reclaim", &Settings::reclaim, kSwitch, "1 unmaps the pages of user pointers that are not locked"},
    {"wedge_on_overlap", &Settings::wedge_on_overlap, kSwitch, "1 lets overlapping creations wedge the device"},
    {"leaked_slots", &Settings::leaked_slots, {0, kMaxContexts}, "slots that are taken but never listed"},
    {"bystanders", &Settings::bystanders, kSwitch, "1 makes the watchdog reset every context"},
    {"context_timers", &Settings::context_timers, kSwitch, "1 lets the watchdog reset a context that only waits behind a hang"},
    {"runlist_bug", &Settings::runlist_bug, kSwitch, "1 fails every chain at its second command"},
    {"eviction_bug", &Settings::eviction_bug, kSwitch, "1 breaks a file's other contexts when one is destroyed"},
    {"failing_opens", &Settings::failing_opens, kCount, "the next N opens fail"},
    {"open_errno", &Settings::open_errno, {1, 133}, "the errno that they give"},
    {"failing_queries", &Settings::failing_queries, kCount, "the next N queries fail with EINVAL"},
    {"leaking_creations", &Settings::leaking_creations, kCount, "the next N creations fail, and each leaks a slot"},
    {"failing_submits", &Settings::failing_submits, kCount, "the next N submissions fail with EIO"},
    {"failing_runs", &Settings::failing_runs, kCount, "the next N runs end in ERROR"},
    {"hanging_runs", &Settings::hanging_runs, kCount, "the next N runs hang"},
    {"late_runs", &Settings::late_runs, kCount, "the next N submissions move their data late"},
    {"late_ms", &Settings::late, kMs, "how late"},
};
// clang-format on

absl::Status Refuse(absl::string_view name, absl::string_view expected,
                    absl::string_view given) {
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be ", expected, ", not ",
                   Quoted({given.data(), given.size()})));
}

absl::StatusOr<int64_t> ParseValue(absl::string_view name, Range range,
                                   absl::string_view text) {
  double value;
  if (absl::SimpleAtod(text, &value) && value >= range.least &&
      value <= range.most && (range.unit > 1 || value == std::trunc(value))) {
    return std::llround(value * range.unit);
  }
  return Refuse(name,
                absl::StrCat(range.unit > 1 ? "a number" : "a whole number",
                             " from ", range.least, " to ", range.most),
                text);
}

absl::StatusOr<uint32_t> ParsePciId(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(':', 1));
  uint32_t device, revision;
  if (absl::SimpleHexAtoi(parts.first, &device) && device <= UINT16_MAX &&
      absl::SimpleHexAtoi(parts.second, &revision) && revision <= UINT8_MAX) {
    return device << 8 | revision;
  }
  return Refuse("pci_id", "DEVICE:REVISION in hex, such as 17f0:11, or none",
                text);
}

std::string Describe(const Identity& identity) {
  return absl::StrFormat(
      "--device %s --driver %s --set pci_id=%04x:%02x --set coherent=%d",
      GenerationName(identity.generation), identity.family().name,
      identity.pci_device, identity.pci_revision, identity.coherent);
}

}  // namespace

absl::StatusOr<Request> Request::Parse(
    const std::string& device, const std::string& driver,
    const std::string& profile, std::span<const std::string> assignments) {
  Request request;
  for (const Generation generation : {Generation::kNpu1, Generation::kNpu2}) {
    if (device == GenerationName(generation)) request.generation_ = generation;
  }
  if (!device.empty() && !request.generation_) {
    return Refuse("--device", "npu1 or npu2", device);
  }
  const std::string lower = absl::AsciiStrToLower(driver);
  for (const Family& family : kFamilies) {
    if (lower == family.name || lower == family.abbreviation) {
      request.driver_ = static_cast<Driver>(&family - kFamilies);
    }
  }
  if (!driver.empty() && !request.driver_) {
    return Refuse("--driver", kDriverChoices, driver);
  }
  if (!profile.empty()) NPUD_RETURN_IF_ERROR(request.Load(profile));
  for (const std::string& assignment : assignments) {
    NPUD_RETURN_IF_ERROR(request.Assign(assignment));
  }
  return request;
}

absl::Status Request::Load(const std::string& profile) {
  NPUD_ASSIGN_OR_RETURN(const std::string text, ReadFile(profile, 1 << 20));
  const std::string lines = absl::StrReplaceAll(
      absl::StripPrefix(text, "\xef\xbb\xbf"), {{"\r\n", "\n"}, {"\r", "\n"}});
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    std::vector<std::string> sides =
        absl::StrSplit(line.substr(0, line.find('#')), absl::MaxSplits('=', 1));
    for (std::string& side : sides) absl::StripAsciiWhitespace(&side);
    if (sides.size() == 1 && sides[0].empty()) continue;
    const absl::Status status = sides.size() == 1
                                    ? Refuse("a line", "KEY=VALUE", sides[0])
                                    : Assign(sides[0] + "=" + sides[1]);
    if (status.ok()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(Printable(profile), ":", number, ": ", status.message()));
  }
  return absl::OkStatus();
}

absl::Status Request::Assign(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == assignment.npos)
    return Refuse("--set", "KEY=VALUE", assignment);
  const std::string name = assignment.substr(0, equals);
  const std::string text = assignment.substr(equals + 1);
  if (name == "pci_id") {
    if (text == "none") return Assign("present=0");
    NPUD_ASSIGN_OR_RETURN(pci_id_, ParsePciId(text));
  } else if (name == "coherent") {
    NPUD_ASSIGN_OR_RETURN(coherent_, ParseValue(name, kSwitch, text));
  } else {
    const Key* key = std::ranges::find(kKeys, name, &Key::name);
    if (key == std::end(kKeys)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no key ", Quoted(name), "; `npusim --help` lists them"));
    }
    NPUD_ASSIGN_OR_RETURN(const int64_t value,
                          ParseValue(name, key->range, text));
    changes_.push_back({static_cast<int>(key - kKeys), value});
  }
  return absl::OkStatus();
}

Identity Request::Over(Identity identity) const {
  identity.generation = generation_.value_or(identity.generation);
  identity.driver = driver_.value_or(identity.driver);
  identity.coherent = coherent_.value_or(identity.coherent);
  if (pci_id_) {
    identity.pci_device = *pci_id_ >> 8;
    identity.pci_revision = *pci_id_ & UINT8_MAX;
  }
  return identity;
}

Identity Request::NewIdentity() const {
  return Over(generation_ == Generation::kNpu1
                  ? Identity{.pci_device = 0x1502, .pci_revision = 0}
                  : Identity{});
}

absl::Status Request::Check(const Identity& existing) const {
  if (Describe(Over(existing)) == Describe(existing)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the device in --state was made with `", Describe(existing),
                   "`, which cannot change; use another folder"));
}

void Request::Apply(Device& device) const {
  Settings& settings = device.settings;
  for (const auto& [key, value] : changes_) {
    const Settings before = settings;
    const auto& member = kKeys[key].member;
    if (const auto* plain = std::get_if<int64_t Settings::*>(&member)) {
      settings.** plain = value;
    } else if (Countdown& countdown =
                   settings.*std::get<Countdown Settings::*>(member);
               countdown.given != value) {
      countdown = {value, value};
    }
    if (before.present && !settings.present) Unload(device);
    if (!before.wedged && settings.wedged) Wedge(device);
    if (before.sleeps < settings.sleeps) PowerCycle(device);
    if (!settings.silent) device.channel_down = false;
  }
}

std::string DescribeKeys() {
  std::string text;
  const auto add = [&](absl::string_view name, absl::string_view meaning) {
    absl::StrAppendFormat(&text, "  %-18s %s\n", name, meaning);
  };
  add("pci_id", "DEVICE:REVISION in hex, or none");
  add("coherent", "0 shows old bytes where a sync is missing");
  for (const Key& key : kKeys) add(key.name, key.meaning);
  return text;
}

}  // namespace npud::sim
