#include "daemon/service/log.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "daemon/events/log_fields.h"

namespace npud {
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

}  // namespace npud
