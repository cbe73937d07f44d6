#include "daemon/history/query.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "daemon/history/schema.h"

namespace npud::daemon {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kPageBytes = 2 << 20;

// An event's npud_start and sequence.
using Position = std::pair<uint64_t, uint64_t>;

// SQLite's integers are signed.
uint64_t ForSql(uint64_t number) {
  return std::min<uint64_t>(number, INT64_MAX);
}

std::vector<Shelf> ShelvesFor(const v1::ReadEventsRequest& request) {
  if (request.failures_only()) return {kRejectedShelf, kFailureShelf};
  std::vector<Shelf> shelves = {kCompletedShelf, kRejectedShelf, kFailureShelf,
                                kCommandShelf};
  if (!request.jobs_only())
    shelves.insert(shelves.end(), {kDetailShelf, kDeviceShelf});
  return shelves;
}

// A shelf's rows after `after` for which Matches would be true, in order.
absl::StatusOr<Statement> Select(Database& file, std::string sql,
                                 const Query& query, Shelf shelf,
                                 Position after, bool backwards = false) {
  const v1::ReadEventsRequest& request = query.request;
  // Only numbers become part of the text.
  StrAppend(&sql, " WHERE shelf = ", shelf, " AND (npud_start, sequence) > (",
            ForSql(after.first), ", ", ForSql(after.second),
            ") AND (npud_start, sequence) <= (", query.stamp.npud_start, ", ",
            query.last_sequence, ")");
  if (request.since_us() != 0)
    StrAppend(&sql, " AND ", kEndUs, " >= ", ForSql(request.since_us()));
  if (request.job() != 0) StrAppend(&sql, " AND job = ", ForSql(request.job()));
  if (request.has_uid()) StrAppend(&sql, " AND uid = ", request.uid());
  if (request.failures_only()) {
    StrAppend(&sql, " AND outcome != 'cancelled'");
    if (!query.viewer.administrator)
      StrAppend(&sql, " AND uid = ", query.viewer.owner.uid);
    if (query.viewer.confined) {
      StrAppend(&sql, " AND container = CAST(x'",
                absl::BytesToHexString(query.viewer.owner.container),
                "' AS TEXT)");
    }
  }
  if (!request.label().empty()) StrAppend(&sql, " AND instr(label, ?) > 0");
  StrAppend(&sql, backwards ? " ORDER BY npud_start DESC, sequence DESC"
                            : " ORDER BY npud_start, sequence");
  NPUD_ASSIGN_OR_RETURN(Statement statement, file.Prepare(sql));
  if (!request.label().empty()) statement.With(request.label());
  return statement;
}

// Walks the shelves and the recent events as one sequence, each event once.
class Merge {
 public:
  // Going backwards, it has positions only.
  static absl::StatusOr<Merge> Start(const Query& query, Database* file,
                                     Position after, bool backwards) {
    Merge merge(query, backwards);
    for (const Event& event : query.recent) {
      if (merge.PositionOf(event) > after) merge.recent_.push_back(&event);
    }
    if (!backwards) std::ranges::reverse(merge.recent_);
    if (file == nullptr) return merge;
    for (const Shelf shelf : ShelvesFor(query.request)) {
      NPUD_ASSIGN_OR_RETURN(
          Statement rows,
          Select(*file,
                 backwards ? "SELECT npud_start, sequence FROM events"
                           : SelectEventSql(),
                 query, shelf, after, backwards));
      if (rows.Next()) {
        merge.shelves_.push_back(std::move(rows));
      } else {
        NPUD_RETURN_IF_ERROR(rows.Finish());
      }
    }
    return merge;
  }

  // That of the next event, or nothing at the end.
  std::optional<Position> Peek() const {
    std::optional<Position> next;
    if (!recent_.empty()) next = PositionOf(*recent_.back());
    for (const Statement& rows : shelves_) {
      const Position position = PositionOf(rows);
      if (!next || (backwards_ ? position > *next : position < *next))
        next = position;
    }
    return next;
  }

  // Moves past the event that Peek found, and puts it in `out` if that is set.
  absl::Status Take(Position next, v1::Event* out) {
    const auto rows = std::ranges::find(shelves_, next, [](const Statement& s) {
      return Merge::PositionOf(s);
    });
    if (!recent_.empty() && PositionOf(*recent_.back()) == next) {
      if (out != nullptr && rows == shelves_.end())
        *out = ToMessage(*recent_.back(), stamp_);
      recent_.pop_back();
    }
    if (rows == shelves_.end()) return absl::OkStatus();
    if (out != nullptr) *out = ReadEvent(*rows);
    if (rows->Next()) return absl::OkStatus();
    absl::Status status = rows->Finish();
    shelves_.erase(rows);
    return status;
  }

 private:
  Merge(const Query& query, bool backwards)
      : stamp_(query.stamp), backwards_(backwards) {}

  Position PositionOf(const Event& event) const {
    return {stamp_.npud_start, event.sequence};
  }
  static Position PositionOf(const Statement& row) {
    return {row.Number(0), row.Number(1)};
  }

  EventStamp stamp_;
  bool backwards_;
  // The next is the last.
  std::vector<const Event*> recent_;
  // Each is on a row.
  std::vector<Statement> shelves_;
};

// The position after which the request's page begins.
absl::StatusOr<Position> FindStart(const Query& query, Database* file) {
  const Position after = {query.request.npud_start(), query.request.after()};
  if (!query.request.has_last()) return after;
  NPUD_ASSIGN_OR_RETURN(Merge merge,
                        Merge::Start(query, file, after, /*backwards=*/true));
  Position start = {query.stamp.npud_start, query.last_sequence};
  for (uint32_t n = 0; n < query.request.last(); ++n) {
    const std::optional<Position> next = merge.Peek();
    if (!next) break;
    start = {next->first, next->second - 1};
    NPUD_RETURN_IF_ERROR(merge.Take(*next, nullptr));
  }
  return start;
}

// Each column costs time, so a shelf is asked only for those that it uses.
constexpr char kWorkColumns[] =
    "SELECT npud_start, sequence, start_us, duration_ns, uid, container, "
    "label, "
    "simulated, queue_ns";
constexpr char kJobColumns[] = ", pid, count, load_ns + sync_ns + npu_ns";
constexpr char kCommandColumns[] =
    ", held_ns, slot_ns, kept_waiting_ns, peak_contexts, submissions, part_of, "
    "continued, blocker_uid, blocker_container, blocker_label";

// Reads those columns, from the third on. Returns the next one's number.
int ReadWork(const Statement& row, Work& work) {
  int column = 2;
  work.start_us = row.Number(column++);
  work.duration_ns = row.Number(column++);
  work.uid = row.Number(column++);
  work.container = row.Text(column++);
  work.label = row.Text(column++);
  work.simulated = row.Number(column++) != 0;
  work.queue_ns = row.Number(column++);
  return column;
}

void ReadJob(const Statement& row, int column, Work& work) {
  work.client = ClientKey(row.Number(0), row.Number(column++));
  work.runs = row.Number(column++);
  work.held_ns = row.Number(column);
}

void ReadCommand(const Statement& row, int column, Work& work) {
  work.is_command = true;
  work.held_ns = row.Number(column++);
  work.slot_ns = row.Number(column++);
  work.kept_waiting_ns = row.Number(column++);
  work.peak_contexts = row.Number(column++);
  work.runs = row.Number(column++);
  work.is_part = row.Number(column++) != 0;
  work.continued = row.Number(column++) != 0;
  if (row.IsNull(column)) return;
  work.blocker_uid = row.Number(column++);
  work.blocker_container = row.Text(column++);
  work.blocker_label = row.Text(column);
}

// Adds a shelf's work, but for what the query has from memory.
absl::Status AddShelf(Database& file, const Query& query, Shelf shelf,
                      ReportBuilder& builder) {
  const bool jobs = shelf != kCommandShelf;
  const bool commands = shelf == kCommandShelf || shelf == kFailureShelf;
  const bool failures = shelf == kRejectedShelf || shelf == kFailureShelf;
  NPUD_ASSIGN_OR_RETURN(
      Statement row,
      Select(file,
             StrCat(kWorkColumns, failures ? ", outcome, type = 'command'" : "",
                    jobs ? kJobColumns : "", commands ? kCommandColumns : "",
                    " FROM events"),
             query, shelf, {}));
  constexpr int kJobColumnCount = 3;
  while (row.Next()) {
    if (std::cmp_equal(row.Number(0), query.stamp.npud_start) &&
        std::ranges::binary_search(query.recent,
                                   static_cast<uint64_t>(row.Number(1)), {},
                                   &Event::sequence)) {
      continue;
    }
    Work work;
    int column = ReadWork(row, work);
    bool is_command = commands;
    if (failures) {
      work.outcome = row.Text(column++);
      is_command &= row.Number(column++) != 0;
    }
    is_command ? ReadCommand(row, column + (jobs ? kJobColumnCount : 0), work)
               : ReadJob(row, column, work);
    builder.Add(work);
  }
  return row.Finish();
}

}  // namespace

absl::StatusOr<Database> OpenForQuery(const std::string& path,
                                      const std::atomic<bool>& cancelled) {
  // Opening a pipe would wait for ever.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return absl::NotFoundError("there is no such file");
  NPUD_ASSIGN_OR_RETURN(Database file,
                        Database::Open(path, Database::Access::kRead));
  file.InterruptOn(cancelled);
  NPUD_RETURN_IF_ERROR(file.Execute("BEGIN"));
  NPUD_ASSIGN_OR_RETURN(const bool has_schema, HasSchema(file));
  if (!has_schema) return absl::DataLossError("it is empty");
  return file;
}

absl::StatusOr<v1::ReadEventsResponse> ReadPage(const Query& query,
                                                Database* file) {
  NPUD_ASSIGN_OR_RETURN(Position cursor, FindStart(query, file));
  NPUD_ASSIGN_OR_RETURN(Merge merge,
                        Merge::Start(query, file, cursor, /*backwards=*/false));
  v1::ReadEventsResponse page;
  size_t bytes = 0;
  while (const std::optional<Position> next = merge.Peek()) {
    if (page.events_size() == kStoredPageEvents || bytes >= kPageBytes) {
      page.set_more(true);
      break;
    }
    v1::Event& event = *page.add_events();
    NPUD_RETURN_IF_ERROR(merge.Take(*next, &event));
    Redact(query.viewer, event);
    bytes += event.ByteSizeLong();
    cursor = *next;
  }
  page.set_npud_start(page.more() ? cursor.first : query.stamp.npud_start);
  page.set_cursor(page.more() ? cursor.second : query.last_sequence);
  return page;
}

absl::StatusOr<v1::Report> MakeReport(const Query& query, Grouping grouping,
                                      uint32_t rows, Database* file) {
  ReportBuilder builder(grouping, ForSql(query.request.since_us()),
                        query.viewer);
  if (file != nullptr) {
    for (const Shelf shelf : ShelvesFor(query.request))
      NPUD_RETURN_IF_ERROR(AddShelf(*file, query, shelf, builder));
  }
  for (const auto* events : {&query.recent, &query.running}) {
    for (const Event& event : *events) {
      const v1::Event message = ToMessage(event, query.stamp);
      Work work = Work::Of(message);
      work.running = events == &query.running;
      builder.Add(work);
    }
  }
  v1::Report report = builder.Finish(rows);
  if (query.stamp.simulated) report.set_simulated(true);
  return report;
}

}  // namespace npud::daemon
