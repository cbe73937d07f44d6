// Writes the history file, and keeps it within its limits. Every call may wait
// for the disk. Errors are those of sqlite.h and schema.h, without the path.

#ifndef NPUD_DAEMON_HISTORY_HISTORY_FILE_H_
#define NPUD_DAEMON_HISTORY_HISTORY_FILE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/history/id_file.h"
#include "daemon/history/options.h"
#include "daemon/history/schema.h"
#include "daemon/history/sqlite.h"
#include "daemon/telemetry/event_view.h"

namespace npud::daemon {

// What is stored in one step, or not at all.
struct Batch {
  std::vector<Event> events;
  // If set, these replace the commands that were running.
  std::optional<std::vector<Event>> running;
};

class HistoryFile {
 public:
  // Creates it if need be, and makes it private. `path` must be absolute.
  static absl::StatusOr<HistoryFile> Open(const std::string& path,
                                          const HistoryLimits& limits);
  // Renames a damaged file, which must be closed, and returns its new path.
  static absl::StatusOr<std::string> SetAside(const std::string& path);

  // These two read the whole file.
  absl::Status Verify();
  absl::StatusOr<UsedIds> FindUsedIds();

  // Makes an event of each command that an earlier npud left running.
  absl::Status EndLeftovers(uint64_t npud_start);

  // Also removes some of what is past the limits at `now`, and returns whether
  // more should go.
  absl::StatusOr<bool> Write(const Batch& batch, const EventStamp& stamp,
                             absl::Time now);

  bool HasMoved() const { return database_.HasMoved(); }

 private:
  HistoryFile(std::string path, const HistoryLimits& limits, Database database,
              Statement insert)
      : path_(std::move(path)),
        limits_(limits),
        database_(std::move(database)),
        insert_(std::move(insert)) {}

  absl::Status Insert(const Batch& batch, const EventStamp& stamp);
  // Each returns whether more should go.
  absl::StatusOr<bool> TrimToAge(absl::Time now);
  absl::StatusOr<bool> TrimToSize();
  absl::StatusOr<int> ShelfToTrim();
  // Removes about `bytes` of the shelf's oldest rows, but none that ended at
  // `before` or later. Returns whether there were that many.
  absl::StatusOr<bool> RemoveOldest(int shelf, int64_t bytes,
                                    absl::Time before);

  std::string path_;
  HistoryLimits limits_;
  Database database_;
  Statement insert_;
  // Roughly each shelf's bytes. Counted when the file is first full.
  std::optional<std::array<int64_t, kEventShelves>> weights_;
  absl::Time trimmed_to_age_ = absl::InfinitePast();
};

// How often Write should be called although there is nothing to store.
absl::Duration TrimPeriod(const HistoryLimits& limits);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_HISTORY_FILE_H_
