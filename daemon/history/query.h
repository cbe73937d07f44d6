// Answers from the history file and from a copy of what npud has in memory.
//
// The two overlap, and each has events that the other lacks: the file is a
// moment behind, and may have failed. Nothing here needs the loop's lock.

#ifndef NPUD_DAEMON_HISTORY_QUERY_H_
#define NPUD_DAEMON_HISTORY_QUERY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/history/report.h"
#include "daemon/history/sqlite.h"
#include "daemon/telemetry/event_view.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

inline constexpr size_t kStoredPageEvents = 2048;

struct Query {
  // Its cursor names its npud, unless it is 0.
  v1::ReadEventsRequest request;
  Viewer viewer;
  EventStamp stamp;
  // This npud's later events are left out.
  uint64_t last_sequence = 0;
  // The events in memory that match, in order. For a page they may end once
  // they are more than kStoredPageEvents.
  std::vector<Event> recent;
  // For a report, the commands that match and have not ended.
  std::vector<Event> running;
};

// What is read from it is one state of the file, until `cancelled` is set.
absl::StatusOr<Database> OpenForQuery(const std::string& path,
                                      const std::atomic<bool>& cancelled);

// With a null `file`, these answer from memory and do not fail.
absl::StatusOr<v1::ReadEventsResponse> ReadPage(const Query& query,
                                                Database* file);
absl::StatusOr<v1::Report> MakeReport(const Query& query, Grouping grouping,
                                      uint32_t rows, Database* file);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_QUERY_H_
