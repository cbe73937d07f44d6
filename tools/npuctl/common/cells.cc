#include "tools/npuctl/common/cells.h"

#include <pwd.h>

#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/text.h"
#include "common/base/waits.h"

namespace npud::npuctl {

std::string OrDash(const std::string& text) {
  return text.empty() ? "-" : text;
}

std::string OrDash(uint64_t number) {
  return number == 0 ? "-" : absl::StrCat(number);
}

std::string UserName(uint32_t uid, const std::string& container) {
  if (!container.empty()) return UserName(uid, "") + "@" + container;
  // A look-up may go over the network.
  static auto& names = *new std::map<uint32_t, std::string>;
  const auto [it, added] = names.try_emplace(uid);
  if (added) {
    const passwd* user = getpwuid(uid);
    it->second = user != nullptr ? user->pw_name : absl::StrCat(uid);
  }
  return it->second;
}

std::string ShortTime(absl::Duration time) {
  const double ms = absl::ToDoubleMilliseconds(time);
  const int64_t s = absl::ToInt64Seconds(time);
  if (ms <= 0) return "0";
  if (ms < 1) return absl::StrFormat("%.0fus", ms * 1e3);
  if (ms < 1000) return absl::StrFormat("%.*fms", ms < 10 ? 1 : 0, ms);
  if (s < 60) return absl::StrFormat("%.1fs", ms / 1e3);
  if (s < 3600) return absl::StrFormat("%dm%02ds", s / 60, s % 60);
  if (s < 360000) return absl::StrFormat("%dh%02dm", s / 3600, s / 60 % 60);
  return absl::StrCat(s / 86400, "d");
}

absl::Time EndOf(const v1::Event& event) {
  return absl::UnixEpoch() + absl::Microseconds(event.start_us()) +
         absl::Nanoseconds(event.duration_ns());
}

std::string TimeOfDay(absl::Time time, bool milliseconds) {
  static const absl::TimeZone zone = absl::LocalTimeZone();
  const bool today =
      absl::ToCivilDay(time, zone) == absl::ToCivilDay(absl::Now(), zone);
  return absl::FormatTime(absl::StrCat(today ? "" : "%m-%d ",
                                       "%H:%M:", milliseconds ? "%E3S" : "%S"),
                          time, zone);
}

std::string WaitInWords(const std::string& waiting_for,
                        const std::string& kind) {
  const std::optional<Wait> wait = WaitNamed(waiting_for);
  return wait ? npud::WaitInWords(*wait, kind == "exclusive") : waiting_for;
}

std::string DescribeSlots(const v1::Budget& budget) {
  std::string text =
      absl::StrCat(budget.used(), " of ", budget.limit(), " used");
  if (budget.outsiders() != 0) {
    absl::StrAppend(&text, ", ", Counted(budget.outsiders(), "outsider"));
  }
  if (budget.lost() != 0) absl::StrAppend(&text, ", ", budget.lost(), " lost");
  return text;
}

}  // namespace npud::npuctl
