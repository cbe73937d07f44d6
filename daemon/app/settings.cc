#include "daemon/app/settings.h"

#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/os/tcp_address.h"
#include "daemon/app/values.h"

namespace npud::daemon {
namespace {

template <typename T>
struct Kind {
  const char* type;
  std::function<absl::StatusOr<T>(const std::string&)> parse;
  // NOLINTNEXTLINE(performance-unnecessary-value-param): most are numbers.
  std::string (*show)(T) = [](T value) { return absl::StrCat(value); };

  template <typename Value>
  std::string Show(const Value& value) const {
    return show(value);
  }
  std::string Show(const std::optional<T>& value) const {
    return value ? show(*value) : "";
  }
};

Kind<std::string> Text(const char* type) {
  return {type, [](const std::string& text) { return text; }};
}

Kind<int> Count(int least, int most) {
  return {"N", [=](const auto& text) { return ParseCount(text, least, most); }};
}

absl::StatusOr<std::string> ParseAddress(const std::string& text) {
  if (!text.empty()) NPUD_RETURN_IF_ERROR(ParseTcpAddress(text).status());
  return text;
}

absl::StatusOr<uint64_t> ParseHistorySize(const std::string& text) {
  NPUD_ASSIGN_OR_RETURN(const uint64_t bytes, ParseSize(text));
  if (bytes >= HistoryLimits::kLeastBytes) return bytes;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is too small; give at least ",
                   FormatExactSize(HistoryLimits::kLeastBytes)));
}

// `field` picks the setting's place in the options.
template <typename T, typename Field>
Setting Make(const char* name, const Kind<T>& kind, Field field,
             std::string help) {
  return {name,
          kind.type,
          std::move(help),
          [=](const std::string& text, Options& options) {
            NPUD_ASSIGN_OR_RETURN(field(options), kind.parse(text));
            return absl::OkStatus();
          },
          [=](const Options& options) { return kind.Show(field(options)); },
          [=](const Options& from, Options& to) { field(to) = field(from); }};
}

Setting Live(Setting setting) {
  setting.live = true;
  return setting;
}

#define NPUD_FIELD(path) [](auto& options) -> auto& { return options.path; }

// A bare number is refused, since `quantum = 100` would hardly mean seconds.
absl::StatusOr<absl::Duration> ParseTimeWithUnit(const std::string& text) {
  if (double number = 0; !absl::SimpleAtod(text, &number))
    return ParseTime(text);
  return absl::InvalidArgumentError(
      Quoted(text) +
      " is not a positive duration such as 500ms, 30s or 10m; here a time "
      "needs its unit");
}

std::vector<Setting> MakeSettings() {
  const Kind<absl::Duration> time = {"TIME", ParseTimeWithUnit,
                                     absl::FormatDuration};
  const Kind<uint64_t> size = {"SIZE", ParseSize, FormatExactSize};
  const Kind<uint64_t> history_size = {"SIZE", ParseHistorySize,
                                       FormatExactSize};
  const Kind<bool> on_off = {"on|off", ParseSwitch, [](bool on) -> std::string {
                               return on ? "on" : "off";
                             }};
  const Kind<gid_t> group = {"GROUP", ParseGroup};
  const Kind<std::string> address = {"ADDRESS:PORT", ParseAddress};
  const Kind<std::set<uint8_t>> power_modes = {
      "MODES", ParsePowerModes,
      // NOLINTNEXTLINE(performance-unnecessary-value-param): as Kind has it.
      [](std::set<uint8_t> modes) { return FormatPowerModes(modes); }};
  const Kind<std::string> level = {"LEVEL", ParseLogLevel};
  return {
      Make(
          "socket", Text("PATH"), NPUD_FIELD(socket),
          absl::StrCat("Where to listen; by default $", kSocketVariable, " or ",
                       kDefaultSocket, ", and with CMD a private path")),
      Make("socket-group", group, NPUD_FIELD(socket_group),
           "The group whose members may connect; by default npud's own"),
      Live(Make("admin-group", group, NPUD_FIELD(admin_group),
                "The group whose members, besides root, may administer npud")),
      Make("recovery-command", Text("CMD"), NPUD_FIELD(recovery_command),
           "A shell command that mends a sick NPU, run once npud and gated "
           "programs have let go of it"),
      Make("recovery-socket", Text("PATH"), NPUD_FIELD(recovery_socket),
           "Have the service at this socket run the recovery command"),
      Live(Make("power-modes", power_modes, NPUD_FIELD(power_modes),
                "The modes that `npuctl exec --power-mode` may set, such as "
                "high,turbo; by default none")),
      Make("power-socket", Text("PATH"), NPUD_FIELD(power_socket),
           "Have the service at this socket set power modes"),
      Make("metrics-listen", address, NPUD_FIELD(metrics_listen),
           "Serve Prometheus metrics there, such as at 127.0.0.1:9464"),
      Make("history", Text("FILE"), NPUD_FIELD(history),
           "Where to store the history, or \"\" for nowhere; by default in "
           "$STATE_DIRECTORY, and with CMD nowhere"),
      Make("history-age", time, NPUD_FIELD(history_limits.age),
           "How long the history file keeps an event"),
      Make("history-bytes", history_size, NPUD_FIELD(history_limits.bytes),
           "How large the history file may get"),
      Make("device", Text("NPU"), NPUD_FIELD(device),
           "The NPU: an index, a PCI address or a /dev/accel node"),
      Make("budget", Count(1, 1024), NPUD_FIELD(budget),
           "Hand out fewer contexts than the device has"),
      Live(Make("max-tenants", Count(0, 1024), NPUD_FIELD(max_tenants),
                "How many commands or domains may use the NPU at once; by "
                "default 1 on npu1, and 0 (no cap) on npu2")),
      Live(Make(
          "guaranteed-holds", Count(1, 1024), NPUD_FIELD(policy.unpinned_slots),
          "How many slots pinned contexts must leave for everything else")),
      Live(Make("batching", on_off, NPUD_FIELD(batching),
                "Send a client's repeated jobs to the NPU several at a time; "
                "by default off on npu1")),
      Make("spare-workers", Count(0, 64), NPUD_FIELD(spare_workers),
           "Idle workers to keep ready; each locks 64 MiB"),
      Live(Make("queue-timeout", time, NPUD_FIELD(limits.queue_timeout),
                "How long a job may wait, unless it says otherwise")),
      Live(Make("run-timeout", time, NPUD_FIELD(limits.run_timeout),
                "How long a job may run, unless it says otherwise")),
      Live(Make("max-hold", time, NPUD_FIELD(max_hold),
                "End a holder that keeps others waiting after it has held the "
                "NPU for this long; by default never")),
      Live(Make("quantum", time, NPUD_FIELD(policy.quantum),
                "How long a busy client keeps its place once others wait")),
      Live(Make("idle-timeout", time, NPUD_FIELD(policy.idle_timeout),
                "When an unused cached context is destroyed, and an unused NPU "
                "closed")),
      Live(Make("pass-after", time, NPUD_FIELD(policy.patience),
                "How long an exclusive command or a reservation keeps later "
                "requests behind it, before they may pass")),
      Live(Make("stall-time", time, NPUD_FIELD(stall_time),
                "Has no effect; `npuctl exec --idle-after` takes its place")),
      Live(Make("turn-timeout", time, NPUD_FIELD(policy.turn_timeout),
                "The longest that one context creation keeps others out")),
      Make("store-bytes", size, NPUD_FIELD(limits.store_bytes),
           "Room for designs and instructions"),
      Make("user-store-bytes", size, NPUD_FIELD(limits.user_store_bytes),
           "How much of the store one user may take"),
      Make("user-buffer-bytes", size, NPUD_FIELD(limits.user_buffer_bytes),
           "The most that one user's buffers may total; by default half the "
           "machine's memory"),
      Make("user-connections", Count(1, 1 << 20),
           NPUD_FIELD(limits.user_connections),
           "The most connections that one user may have"),
      Make("user-jobs", Count(1, 1 << 24), NPUD_FIELD(limits.user_jobs),
           "The most unfinished jobs that one user may have"),
      Live(Make("log-level", level, NPUD_FIELD(log_level),
                "debug, info, warning, error or off; by default info, and "
                "with CMD warning")),
  };
}

}  // namespace

const std::vector<Setting>& AllSettings() {
  static const auto* const settings = new auto(MakeSettings());
  return *settings;
}

}  // namespace npud::daemon
