#include "daemon/telemetry/log.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>
#include <systemd/sd-journal.h>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <mutex>
#include <string>
#include <vector>
#include "absl/strings/str_cat.h"
#include <utility>
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "daemon/telemetry/event_log.h"

namespace npud::daemon {
namespace {

// The variable is inherited, so it proves nothing about this standard error.
bool StandardErrorIsJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info;
  return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
         stream == absl::StrCat(info.st_dev, ":", info.st_ino);
}

int Priority(spdlog::level::level_enum level) {
  if (level >= spdlog::level::err) return LOG_ERR;
  if (level == spdlog::level::warn) return LOG_WARNING;
  return level == spdlog::level::info ? LOG_INFO : LOG_DEBUG;
}

// spdlog's own systemd sink takes no fields.
class JournalSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string text(message.payload.begin(), message.payload.end());
    std::vector<std::string> fields = {
        "MESSAGE=" + text, absl::StrCat("PRIORITY=", Priority(message.level)),
        "SYSLOG_IDENTIFIER=npud"};
    if (const LogFields::List* extra = LogFields::current()) {
      for (const auto& [name, value] : *extra) {
        if (!value.empty()) fields.push_back(absl::StrCat(name, "=", value));
      }
    }
    std::vector<iovec> parts;
    parts.reserve(fields.size());
    for (std::string& field : fields) {
      parts.push_back({field.data(), field.size()});
    }
    if (sd_journal_sendv(parts.data(), static_cast<int>(parts.size())) < 0) {
      std::cerr << text + "\n";
    }
  }

  void flush_() override {}
};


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


void StartLog(const Options& options) {
  spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  if (StandardErrorIsJournal()) sink = std::make_shared<JournalSink>();
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("npud", sink));
  spdlog::set_pattern("%Y-%m-%d %T.%e npud %l: %v");
  SetLogLevel(options);
}

void SetLogLevel(const Options& options) {
  // A wrapped command's output should stay its own.
  const char* usual = options.command.empty() ? "info" : "warning";
  spdlog::set_level(spdlog::level::from_str(
      options.log_level.empty() ? usual : options.log_level));
}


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

}  // namespace npud::daemon
