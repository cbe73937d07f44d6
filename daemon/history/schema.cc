#include "daemon/history/schema.h"

#include <google/protobuf/descriptor.h>

#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace npud::daemon {
namespace {

using Field = google::protobuf::FieldDescriptor;

constexpr int kApplicationId = 0x6e707564;  // "npud"

// After `shelf`. What filters and reports need comes first, since SQLite reads
// a row from its start.
constexpr std::array kColumns = {"npud_start",    "sequence",
                                 "start_us",      "duration_ns",
                                 "uid",           "container",
                                 "label",         "job",
                                 "type",          "outcome",
                                 "simulated",     "queue_ns",
                                 "pid",           "count",
                                 "load_ns",       "sync_ns",
                                 "npu_ns",        "held_ns",
                                 "slot_ns",       "kept_waiting_ns",
                                 "peak_contexts", "submissions",
                                 "part_of",       "continued",
                                 "blocker_uid",   "blocker_container",
                                 "blocker_label", "blocker_job",
                                 "kind",          "reason",
                                 "context",       "swaps",
                                 "power_mode",    "outsiders",
                                 "hung_runs",     "detail",
                                 "share_group",   "design"};

const std::vector<const Field*>& Fields() {
  static const auto* const fields = [] {
    auto* found = new std::vector<const Field*>;
    for (const char* name : kColumns)
      found->push_back(v1::Event::descriptor()->FindFieldByName(name));
    return found;
  }();
  return *fields;
}

}  // namespace

Shelf ShelfOf(const Event& event) {
  const bool failed = IsFailure(event.outcome);
  switch (event.type) {
    case EventType::kCommand:
      return failed ? kFailureShelf : kCommandShelf;
    case EventType::kJob:
    case EventType::kRuns:
      if (CostsNothing(event.outcome)) return kRejectedShelf;
      return failed ? kFailureShelf : kCompletedShelf;
    case EventType::kQueued:
    case EventType::kWaited:
    case EventType::kCreated:
    case EventType::kRefused:
    case EventType::kFreed:
    case EventType::kRetried:
      return kDetailShelf;
    default:
      return kDeviceShelf;
  }
}

absl::StatusOr<bool> HasSchema(Database& database) {
  NPUD_ASSIGN_OR_RETURN(const int64_t application,
                        database.Number("PRAGMA application_id"));
  NPUD_ASSIGN_OR_RETURN(const int64_t version,
                        database.Number("PRAGMA user_version"));
  if (application == kApplicationId) {
    if (version == kSchemaVersion) return true;
    return absl::FailedPreconditionError(absl::StrCat(
        "it has version ", version, " of the schema, and this npud knows ",
        kSchemaVersion, "; upgrade npud, or move the file away"));
  }
  NPUD_ASSIGN_OR_RETURN(const int64_t tables,
                        database.Number("SELECT count(*) FROM sqlite_master"));
  if (application == 0 && version == 0 && tables == 0) return false;
  return absl::FailedPreconditionError(
      "it is another program's database; name another file, or move it away");
}

absl::Status CreateSchema(Database& database) {
  std::string columns;
  for (const Field* field : Fields()) {
    absl::StrAppend(
        &columns, field->name(),
        field->cpp_type() == Field::CPPTYPE_STRING ? " TEXT" : " INTEGER",
        field->has_presence() ? "" : " NOT NULL", ",\n  ");
  }
  return database.Execute(absl::StrCat(
      "BEGIN; CREATE TABLE events (\n  shelf INTEGER NOT NULL,\n  ", columns,
      "PRIMARY KEY (shelf, npud_start, sequence)\n) WITHOUT ROWID;",
      "PRAGMA application_id = ", kApplicationId,
      "; PRAGMA user_version = ", kSchemaVersion, "; COMMIT"));
}

std::string InsertEventSql() {
  return absl::StrCat(
      "INSERT OR REPLACE INTO events (shelf, ", absl::StrJoin(kColumns, ", "),
      ") VALUES (?, ",
      absl::StrJoin(std::vector<std::string>(kColumns.size(), "?"), ", "), ")");
}

std::string SelectEventSql() {
  return absl::StrCat("SELECT ", absl::StrJoin(kColumns, ", "), " FROM events");
}

void BindEvent(Shelf shelf, const v1::Event& event, Statement& insert) {
  const auto& reflection = *v1::Event::GetReflection();
  int index = 1;
  insert.Bind(index, shelf);
  for (const Field* field : Fields()) {
    ++index;
    if (field->has_presence() && !reflection.HasField(event, field)) {
      insert.BindNull(index);
    } else if (field->cpp_type() == Field::CPPTYPE_STRING) {
      insert.Bind(index, reflection.GetString(event, field));
    } else if (field->cpp_type() == Field::CPPTYPE_BOOL) {
      insert.Bind(index, reflection.GetBool(event, field) ? 1 : 0);
    } else if (field->cpp_type() == Field::CPPTYPE_UINT32) {
      insert.Bind(index, reflection.GetUInt32(event, field));
    } else {
      insert.Bind(index,
                  static_cast<int64_t>(reflection.GetUInt64(event, field)));
    }
  }
}

v1::Event ReadEvent(const Statement& row) {
  const auto& reflection = *v1::Event::GetReflection();
  v1::Event event;
  int column = -1;
  for (const Field* field : Fields()) {
    if (row.IsNull(++column)) continue;
    if (field->cpp_type() == Field::CPPTYPE_STRING) {
      reflection.SetString(&event, field, Printable(row.Text(column)));
    } else if (field->cpp_type() == Field::CPPTYPE_BOOL) {
      reflection.SetBool(&event, field, row.Number(column) != 0);
    } else if (field->cpp_type() == Field::CPPTYPE_UINT32) {
      reflection.SetUInt32(&event, field, row.Number(column));
    } else {
      reflection.SetUInt64(&event, field, row.Number(column));
    }
  }
  return event;
}

}  // namespace npud::daemon
