// How events lie in the history file.
//
// There is one table. Its columns are the fields of v1::Event, and its key is
// (shelf, npud_start, sequence). So each shelf's rows lie together in the order
// in which they happened: the oldest of one shelf can go without touching the
// others, and a query reads only the shelves that it needs.

#ifndef NPUD_DAEMON_HISTORY_SCHEMA_H_
#define NPUD_DAEMON_HISTORY_SCHEMA_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/history/sqlite.h"
#include "daemon/telemetry/event.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

// A change needs a new version, an upgrade from each older one, and a frozen
// copy in testdata/.
inline constexpr int kSchemaVersion = 1;

// These numbers are in the file.
enum Shelf : int {
  // What a healthy client can make by the hundred in a second.
  kCompletedShelf = 0,  // Jobs and runs.
  kRejectedShelf = 1,   // Rejected and cancelled jobs.
  kDetailShelf = 2,     // Contexts, waits and retries.
  // What is worth keeping longest.
  kFailureShelf = 3,
  kCommandShelf = 4,
  kDeviceShelf = 5,  // The device's changes, and interventions.
  // Not events: commands that have not ended. Their `sequence` is the job.
  kRunningShelf = 6,
};
inline constexpr int kEventShelves = kRunningShelf;

Shelf ShelfOf(const Event& event);

// When a row's event ended, in SQL.
inline constexpr char kEndUs[] = "(start_us + duration_ns / 1000)";

// Whether the database has the schema; false if it is empty. Somebody else's,
// or one of a later version, is kFailedPrecondition. It writes nothing.
absl::StatusOr<bool> HasSchema(Database& database);
absl::Status CreateSchema(Database& database);

// An INSERT for BindEvent, and the start of a SELECT for ReadEvent.
std::string InsertEventSql();
std::string SelectEventSql();

void BindEvent(Shelf shelf, const v1::Event& event, Statement& insert);
// Its text is printable, whatever the file has.
v1::Event ReadEvent(const Statement& row);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_SCHEMA_H_
