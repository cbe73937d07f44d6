#include "daemon/events/log_line.h"

#include <spdlog/spdlog.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "daemon/events/event_log.h"
#include "daemon/events/log_fields.h"

namespace npud {
namespace {

bool IsNews(const Event& event) {
  if (event.type == EventType::kAdmin || event.type == EventType::kRetried)
    return true;
  // The monitor has its own words for the device.
  return event.is_work() && !IsWarmRun(event) && !CostsNothing(event.outcome);
}

std::string Describe(const Event& event) {
  std::string line = Name(event.type);
  const auto add = [&line](const char* name, const absl::AlphaNum& value) {
    if (value.size() > 0 && value.Piece() != "0") {
      absl::StrAppend(&line, " ", name, "=", value);
    }
  };
  const auto add_time = [&line](const char* name, absl::Duration time) {
    if (time == absl::ZeroDuration()) return;
    absl::StrAppendFormat(&line, " %s=%.3fms", name,
                          absl::ToDoubleMilliseconds(time));
  };
  add("job", event.origin.job);
  add("outcome", Name(event.outcome));
  add("kind", event.kind);
  add("reason", event.reason);
  add("context", event.context);
  if (event.type != EventType::kJob) add("count", event.count);
  add("swaps", event.swaps);
  if (const Owner* owner = event.origin.owner.get()) {
    absl::StrAppend(&line, " uid=", owner->uid);
    add("pid", owner->pid);
    if (!owner->label.empty()) add("label", Quoted(owner->label));
  }
  add_time("total", event.end - event.start);
  add_time("queue", event.queue);
  add_time("load", event.load);
  add_time("npu", event.npu);
  if (!event.detail.empty()) absl::StrAppend(&line, ": ", event.detail);
  return line;
}

}  // namespace

void LogEvent(const Event& event) {
  const auto level = IsNews(event) ? spdlog::level::info : spdlog::level::debug;
  if (!spdlog::default_logger_raw()->should_log(level)) return;
  LogFields::List list = {{"NPUD_EVENT", Name(event.type)}};
  if (event.outcome != Outcome::kNone) {
    list.emplace_back("NPUD_OUTCOME", Name(event.outcome));
  }
  if (event.origin.job != 0) {
    list.emplace_back("NPUD_JOB", absl::StrCat(event.origin.job));
  }
  if (const Owner* owner = event.origin.owner.get()) {
    list.emplace_back("NPUD_UID", absl::StrCat(owner->uid));
    list.emplace_back("NPUD_PID", absl::StrCat(owner->pid));
    list.emplace_back("NPUD_LABEL", owner->label);
  }
  const LogFields fields(std::move(list));
  spdlog::log(level, "{}", Describe(event));
}

}  // namespace npud
