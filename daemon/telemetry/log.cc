#include "daemon/telemetry/log.h"

#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "common/os/background.h"
#include "common/os/file.h"
#include "common/os/lock.h"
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

// spdlog's own asynchronous logger takes no fields, and waits at exit for a log
// that may never be read.
class QueuedSink
    : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  // Writes the lines, for ever.
  void Serve() {
    const Locked lock(queue_mutex_);
    while (true) {
      while (lines_.empty()) queue_mutex_.Wait(changed_);
      const Line line = lines_.front();
      {
        const Unlocked unlocked(queue_mutex_);
        Write(line);
      }
      lines_.pop_front();
      changed_.notify_all();
    }
  }

  static inline std::atomic<uint64_t> dropped = 0;
  static inline std::atomic<bool> flushed = true;

 private:
  struct Line {
    std::string text;
    // Empty unless it is for the journal.
    std::vector<std::string> fields;
  };

  static constexpr size_t kMaxLines = 1024;

  static void Write(Line line) {
    std::vector<iovec> parts;
    parts.reserve(line.fields.size());
    for (std::string& field : line.fields)
      parts.push_back({field.data(), field.size()});
    if (parts.empty() ||
        sd_journal_sendv(parts.data(), static_cast<int>(parts.size())) < 0) {
      if (!WriteAll(STDERR_FILENO, line.text).ok()) ++dropped;
    }
  }

  static std::vector<std::string> FieldsOf(
      const spdlog::details::log_msg& message) {
    std::vector<std::string> fields = {
        "MESSAGE=" +
            std::string(message.payload.begin(), message.payload.end()),
        absl::StrCat("PRIORITY=", Priority(message.level)),
        "SYSLOG_IDENTIFIER=npud"};
    if (const LogFields::List* extra = LogFields::current()) {
      for (const auto& [name, value] : *extra) {
        if (!value.empty()) fields.push_back(absl::StrCat(name, "=", value));
      }
    }
    return fields;
  }

  void sink_it_(const spdlog::details::log_msg& message) override {
    const Locked lock(queue_mutex_);
    if (lines_.size() == kMaxLines) {
      ++dropped;
      return;
    }
    spdlog::memory_buf_t text;
    formatter_->format(message, text);
    lines_.push_back({{text.begin(), text.end()}});
    if (journal_) lines_.back().fields = FieldsOf(message);
    changed_.notify_all();
  }

  void flush_() override {
    const auto until =
        std::chrono::steady_clock::now() + std::chrono::seconds(1);
    const Locked lock(queue_mutex_);
    while (!lines_.empty() && std::chrono::steady_clock::now() < until)
      queue_mutex_.Wait(changed_, until);
    flushed = lines_.empty();
  }

  const bool journal_ = StandardErrorIsJournal();
  Mutex queue_mutex_;
  std::condition_variable changed_;
  // The first stays while it is being written.
  std::deque<Line> lines_ ABSL_GUARDED_BY(queue_mutex_);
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
    if (!owner->container.empty()) add("container", Quoted(owner->container));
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

void StartLog() {
  const auto sink = std::make_shared<QueuedSink>();
  StartThread([sink] { sink->Serve(); });
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("npud", sink));
  spdlog::set_pattern("%Y-%m-%d %T.%e npud %l: %v");
}

void SetLogLevel(const std::string& level) {
  spdlog::set_level(spdlog::level::from_str(level));
}

bool FlushLog() {
  spdlog::default_logger_raw()->flush();
  return QueuedSink::flushed;
}

uint64_t DroppedLogLines() { return QueuedSink::dropped; }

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
