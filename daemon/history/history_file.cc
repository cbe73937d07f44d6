#include "daemon/history/history_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <numeric>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/os/errors.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {
namespace {

using absl::StrCat;

constexpr int64_t kPageBytes = 4096;
// The most that is removed at once, and how often in one Write.
constexpr int64_t kTrimBytes = 1 << 20;
constexpr int kTrimsInAWrite = 8;
// The shelves that floods fill are sure of one part in so many.
constexpr int kFloodShare = 8;
constexpr int kKeptAside = 3;
// The database, and the two files that SQLite keeps beside it.
constexpr std::array kSuffixes = {"", "-wal", "-shm"};

// About how many bytes a row takes, in SQL and here.
constexpr char kWeight[] =
    "(100 + length(CAST(label || blocker_label || detail || share_group || "
    "design AS BLOB)))";

int64_t WeightOf(const v1::Event& event) {
  return static_cast<int64_t>(
      100 + event.label().size() + event.blocker_label().size() +
      event.detail().size() + event.share_group().size() +
      event.design().size());
}

// The size at which SQLite empties its write-ahead log into the database.
int64_t LogBytes(const HistoryLimits& limits) {
  return static_cast<int64_t>(std::min<uint64_t>(limits.bytes / 8, 4 << 20));
}

// SQLite would let everybody read it.
absl::Status CreateIfMissing(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return absl::OkStatus();
  const UniqueFd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return fd.valid() ? absl::OkStatus()
                    : ErrnoError(errno, "cannot create it", path);
}

absl::Status MakePrivate(const std::string& path) {
  for (const char* suffix : kSuffixes) {
    if (chmod((path + suffix).c_str(), 0600) != 0 && errno != ENOENT)
      return ErrnoError(errno, "cannot make it private");
  }
  return absl::OkStatus();
}

// SQLite keeps its own files beside a link's target.
std::string Resolve(const std::string& path) {
  std::error_code error;
  const std::string target = std::filesystem::canonical(path, error);
  return error ? path : target;
}

}  // namespace

absl::Duration TrimPeriod(const HistoryLimits& limits) {
  return std::clamp(limits.age / 10, absl::Seconds(1), absl::Hours(1));
}

absl::StatusOr<HistoryFile> HistoryFile::Open(const std::string& path,
                                              const HistoryLimits& limits) {
  NPUD_RETURN_IF_ERROR(CreateIfMissing(path));
  NPUD_ASSIGN_OR_RETURN(Database database,
                        Database::Open(path, Database::Access::kWrite));
  NPUD_ASSIGN_OR_RETURN(const bool has_schema, HasSchema(database));
  NPUD_RETURN_IF_ERROR(MakePrivate(Resolve(path)));
  // With these a commit outlasts the process without waiting for the disk, and
  // readers hold no write up.
  NPUD_RETURN_IF_ERROR(database.Execute(
      StrCat(has_schema ? ""
                        : StrCat("PRAGMA page_size = ", kPageBytes,
                                 "; PRAGMA auto_vacuum = INCREMENTAL;"),
             "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
             "PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = ",
             LogBytes(limits) / kPageBytes,
             "; PRAGMA journal_size_limit = ", LogBytes(limits))));
  if (!has_schema) NPUD_RETURN_IF_ERROR(CreateSchema(database));
  absl::StatusOr<Statement> insert = database.Prepare(InsertEventSql());
  if (absl::IsInternal(insert.status()))
    return absl::DataLossError(insert.status().message());
  NPUD_RETURN_IF_ERROR(insert.status());
  return HistoryFile(Resolve(path), limits, std::move(database),
                     *std::move(insert));
}

absl::StatusOr<std::string> HistoryFile::SetAside(const std::string& path) {
  const std::string from = Resolve(path);
  // The last name is used again, so that a failing disk does not fill up.
  std::string to = from + ".damaged";
  for (int n = 2; n <= kKeptAside && access(to.c_str(), F_OK) == 0; ++n)
    to = StrCat(from, ".damaged.", n);
  for (const char* suffix : kSuffixes) {
    unlink((to + suffix).c_str());
    if (rename((from + suffix).c_str(), (to + suffix).c_str()) != 0 &&
        errno != ENOENT) {
      return ErrnoError(errno, "it is damaged and cannot be moved aside", to);
    }
  }
  return to;
}

absl::Status HistoryFile::Verify() {
  NPUD_ASSIGN_OR_RETURN(Statement check,
                        database_.Prepare("PRAGMA quick_check(1)"));
  const bool sound = check.Next() && check.Text(0) == "ok";
  NPUD_RETURN_IF_ERROR(check.Finish());
  return sound ? absl::OkStatus()
               : absl::DataLossError("it fails SQLite's check");
}

absl::StatusOr<UsedIds> HistoryFile::FindUsedIds() {
  NPUD_ASSIGN_OR_RETURN(
      Statement highest,
      database_.Prepare("SELECT max(job), max(npud_start) FROM events"));
  UsedIds ids;
  if (highest.Next()) {
    ids.next_job += highest.Number(0);
    ids.npud_start = highest.Number(1);
  }
  NPUD_RETURN_IF_ERROR(highest.Finish());
  return ids;
}

absl::Status HistoryFile::EndLeftovers(uint64_t npud_start) {
  // They go between the last npud's events and this one's, where a follower
  // will find them however far it had got.
  NPUD_ASSIGN_OR_RETURN(
      Statement update,
      database_.Prepare(
          "UPDATE OR REPLACE events SET npud_start = ?1 - 1, shelf = CASE "
          "WHEN outcome IN ('', 'ended', 'cancelled') THEN ?2 ELSE ?3 END, "
          "detail = CASE detail WHEN '' THEN '' ELSE detail || '; ' END || "
          "'npud stopped while it ran' WHERE shelf = ?4 AND npud_start != ?1"));
  return update.With(npud_start, kCommandShelf, kFailureShelf, kRunningShelf)
      .Run();
}

absl::StatusOr<bool> HistoryFile::Write(const Batch& batch,
                                        const EventStamp& stamp,
                                        absl::Time now) {
  absl::Cleanup undo = [this, weights = weights_] {
    database_.Execute("ROLLBACK").IgnoreError();
    weights_ = weights;
  };
  NPUD_RETURN_IF_ERROR(database_.Execute("BEGIN IMMEDIATE"));
  NPUD_RETURN_IF_ERROR(Insert(batch, stamp));
  NPUD_ASSIGN_OR_RETURN(const bool too_old, TrimToAge(now));
  NPUD_ASSIGN_OR_RETURN(const bool too_large, TrimToSize());
  NPUD_RETURN_IF_ERROR(database_.Execute("COMMIT"));
  std::move(undo).Cancel();
  // SQLite's own emptying of the log never ends while queries overlap. This one
  // waits for them, and whatever it fails at, the next Write meets too.
  if (struct stat log; stat((path_ + "-wal").c_str(), &log) == 0 &&
                       log.st_size > 2 * LogBytes(limits_)) {
    database_.Execute("PRAGMA wal_checkpoint(TRUNCATE)").IgnoreError();
  }
  return too_old || too_large;
}

absl::Status HistoryFile::Insert(const Batch& batch, const EventStamp& stamp) {
  for (const Event& event : batch.events) {
    const v1::Event message = ToMessage(event, stamp);
    BindEvent(ShelfOf(event), message, insert_);
    NPUD_RETURN_IF_ERROR(insert_.Run());
    if (weights_) (*weights_)[ShelfOf(event)] += WeightOf(message);
  }
  if (!batch.running) return absl::OkStatus();
  NPUD_RETURN_IF_ERROR(database_.Execute(
      StrCat("DELETE FROM events WHERE shelf = ", kRunningShelf)));
  for (const Event& command : *batch.running) {
    v1::Event message = ToMessage(command, stamp);
    message.set_sequence(message.job());
    BindEvent(kRunningShelf, message, insert_);
    NPUD_RETURN_IF_ERROR(insert_.Run());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> HistoryFile::TrimToAge(absl::Time now) {
  if (absl::AbsDuration(now - trimmed_to_age_) < TrimPeriod(limits_) / 2)
    return false;
  bool more = false;
  for (int shelf = 0; shelf < kEventShelves; ++shelf) {
    NPUD_ASSIGN_OR_RETURN(const bool many,
                          RemoveOldest(shelf, kTrimBytes, now - limits_.age));
    more |= many;
  }
  if (!more) trimmed_to_age_ = now;
  return more;
}

absl::StatusOr<bool> HistoryFile::TrimToSize() {
  const auto limit = static_cast<int64_t>(limits_.bytes);
  const int64_t room = (limit - 3 * LogBytes(limits_)) / kPageBytes;
  NPUD_ASSIGN_OR_RETURN(const int64_t pages,
                        database_.Number("PRAGMA page_count"));
  if (pages <= room) return false;
  int64_t excess = 0;
  for (int trims = 0;; ++trims) {
    NPUD_ASSIGN_OR_RETURN(const int64_t unused,
                          database_.Number("PRAGMA freelist_count"));
    excess = pages - unused - room;
    if (excess <= 0 || trims == kTrimsInAWrite) break;
    NPUD_ASSIGN_OR_RETURN(const int shelf, ShelfToTrim());
    // Running commands alone may fill a small file.
    if ((*weights_)[shelf] <= 0) {
      excess = 0;
      break;
    }
    // No more than half the shelf, so that the choice is made again in time.
    const int64_t bytes = std::min({std::max(excess * kPageBytes, limit / 128),
                                    kTrimBytes, (*weights_)[shelf] / 2 + 1});
    NPUD_ASSIGN_OR_RETURN(const bool enough,
                          RemoveOldest(shelf, bytes, absl::InfiniteFuture()));
    if (!enough) (*weights_)[shelf] = 0;
  }
  NPUD_RETURN_IF_ERROR(database_.Execute(
      StrCat("PRAGMA incremental_vacuum(", pages - room, ")")));
  return excess > 0;
}

absl::StatusOr<int> HistoryFile::ShelfToTrim() {
  if (!weights_) {
    NPUD_ASSIGN_OR_RETURN(Statement sum, database_.Prepare(StrCat(
                                             "SELECT sum", kWeight,
                                             " FROM events WHERE shelf = ?")));
    std::array<int64_t, kEventShelves> weights = {};
    for (int shelf = 0; shelf < kEventShelves; ++shelf) {
      if (sum.With(shelf).Next()) weights[shelf] = sum.Number(0);
      NPUD_RETURN_IF_ERROR(sum.Finish());
    }
    weights_ = weights;
  }
  const auto* const first = weights_->cbegin();
  const auto* const middle = first + kFailureShelf;
  const auto* const last = weights_->cend();
  const bool flooded =
      std::reduce(first, middle) * kFloodShare > std::reduce(first, last);
  return (flooded ? std::max_element(first, middle)
                  : std::max_element(middle, last)) -
         first;
}

absl::StatusOr<bool> HistoryFile::RemoveOldest(int shelf, int64_t bytes,
                                               absl::Time before) {
  const int64_t before_us = absl::ToUnixMicros(before);
  NPUD_ASSIGN_OR_RETURN(
      Statement oldest,
      database_.Prepare(StrCat("SELECT npud_start, sequence, ", kEndUs, ", ",
                               kWeight,
                               " FROM events WHERE shelf = ? ORDER BY 1, 2")));
  NPUD_ASSIGN_OR_RETURN(
      Statement remove,
      database_.Prepare(StrCat("DELETE FROM events WHERE shelf = ? AND "
                               "(npud_start, sequence) <= (?, ?) AND ",
                               kEndUs, " < ?")));
  // It looks past younger rows, in case the clock was once ahead.
  int64_t removed = 0;
  int64_t passed = 0;
  oldest.With(shelf);
  while (removed < bytes && passed < bytes && oldest.Next()) {
    const bool old = oldest.Number(2) < before_us;
    (old ? removed : passed) += oldest.Number(3);
    if (old) remove.With(shelf, oldest.Number(0), oldest.Number(1), before_us);
  }
  NPUD_RETURN_IF_ERROR(oldest.Finish());
  if (removed > 0) NPUD_RETURN_IF_ERROR(remove.Run());
  if (weights_) (*weights_)[shelf] -= removed;
  return removed >= bytes;
}

}  // namespace npud::daemon
