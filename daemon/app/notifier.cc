#include "daemon/app/notifier.h"

#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

namespace npud::daemon {
namespace {

constexpr absl::Duration kStatusPeriod = absl::Seconds(1);
constexpr absl::Duration kOpeningPatience = absl::Seconds(20);

}  // namespace

Notifier::Notifier(EventLoop& loop, std::function<Vitals()> vitals)
    : loop_(loop),
      vitals_(std::move(vitals)),
      enabled_(std::getenv("NOTIFY_SOCKET") != nullptr) {
  if (!enabled_) return;
  if (uint64_t period = 0; sd_watchdog_enabled(0, &period) > 0) {
    watchdog_ = absl::Microseconds(period);
  }
  tick_ = loop_.Soon([this] { Tick(); });
  patience_ = loop_.After(kOpeningPatience, [this] { Ready(); });
}

void Notifier::Ready() {
  patience_ = {};
  Send("READY=1\n");
}

void Notifier::Stopping() {
  patience_ = {};
  remark_ = "stopping once running jobs have finished";
  Send("STOPPING=1\n");
}

void Notifier::SetRemark(std::string remark) {
  remark_ = std::move(remark);
  Send("");
}

void Notifier::Tick() {
  const bool feed = watchdog_ != absl::InfiniteDuration() &&
                    vitals_().core_wake_time > loop_.Now() - watchdog_ / 2;
  Send(feed ? "WATCHDOG=1\n" : "");
  tick_ =
      loop_.After(std::min(kStatusPeriod, watchdog_ / 4), [this] { Tick(); });
}

void Notifier::Send(const std::string& assignments) {
  if (!enabled_) return;
  std::string message = assignments;
  std::string status = vitals_().status;
  if (!remark_.empty()) status += "; " + remark_;
  if (std::exchange(last_status_, status) != status) {
    message += "STATUS=" + status + "\n";
  }
  if (!message.empty()) sd_notify(0, message.c_str());
}

void SetServiceStatus(const std::string& line) {
  sd_notify(0, ("STATUS=" + line + "\n").c_str());
}

}  // namespace npud::daemon
