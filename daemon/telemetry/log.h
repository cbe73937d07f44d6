#ifndef NPUD_DAEMON_TELEMETRY_LOG_H_
#define NPUD_DAEMON_TELEMETRY_LOG_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "daemon/telemetry/event.h"

namespace npud::daemon {

// Points spdlog at standard error or, if that leads to the journal, at the
// journal itself, which keeps each line's level and LogFields. A thread writes
// the lines, so a log that nobody reads blocks nothing: what does not fit is
// dropped.
void StartLog();

// "debug", "info", "warning", "error" or "off".
void SetLogLevel(const std::string& level);

// Waits briefly for the lines so far to be written, and says whether they were.
bool FlushLog();

uint64_t DroppedLogLines();

// Writes one line to npud's log, with fields for the journal. What comes by the
// hundred in a second of healthy work has the level "debug".
void LogEvent(const Event& event);

// While it lives, what this thread logs carries these fields in the journal.
// Other logs drop them, so the message should say the same in words.
//
//   const LogFields fields({{"NPUD_JOB", "17"}, {"NPUD_UID", "1000"}});
//   spdlog::info("job 17 of uid 1000 completed");
class LogFields {
 public:
  // A name has capitals, digits and underscores. A value may be any bytes.
  using List = std::vector<std::pair<const char*, std::string>>;

  explicit LogFields(List fields)
      : fields_(std::move(fields)), outer_(std::exchange(current_, &fields_)) {}
  LogFields(const LogFields&) = delete;
  LogFields& operator=(const LogFields&) = delete;
  ~LogFields() { current_ = outer_; }

  // The innermost list, or null.
  static const List* current() { return current_; }

 private:
  static inline thread_local const List* current_ = nullptr;

  const List fields_;
  const List* const outer_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_LOG_H_
