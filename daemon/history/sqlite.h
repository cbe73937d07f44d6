// SQLite's handles, each for one thread at a time.
//
// A damaged file is kDataLoss, a full disk kResourceExhausted, an interrupted
// statement kCancelled, and SQL that does not fit the schema kInternal.

#ifndef NPUD_DAEMON_HISTORY_SQLITE_H_
#define NPUD_DAEMON_HISTORY_SQLITE_H_

#include <sqlite3.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace npud::daemon {

class Statement {
 public:
  // Parameters count from 1. Text is copied.
  void Bind(int index, int64_t value);
  void Bind(int index, std::string_view text);
  void BindNull(int index);
  // Binds the parameters from the first on.
  template <typename... Values>
  Statement& With(const Values&... values) {
    int index = 0;
    (Bind(++index, values), ...);
    return *this;
  }

  // Moves to the next row. After false, Finish() tells whether that failed.
  bool Next();
  // Makes it ready to run again.
  absl::Status Finish();
  // For one that has no rows.
  absl::Status Run();

  // Columns count from 0. Text is valid until the next row.
  int64_t Number(int column) const {
    return sqlite3_column_int64(handle_.get(), column);
  }
  std::string_view Text(int column) const;
  bool IsNull(int column) const {
    return sqlite3_column_type(handle_.get(), column) == SQLITE_NULL;
  }

 private:
  friend class Database;
  explicit Statement(sqlite3_stmt* handle)
      : handle_(handle, sqlite3_finalize) {}

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

class Database {
 public:
  enum class Access { kRead, kWrite };

  // The file must exist, and `path` must be absolute.
  static absl::StatusOr<Database> Open(const std::string& path, Access access);

  // Runs statements, and ignores their rows.
  absl::Status Execute(const std::string& sql);
  absl::StatusOr<Statement> Prepare(const std::string& sql);
  // The first column of the first row, or 0.
  absl::StatusOr<int64_t> Number(const std::string& sql);

  // Statements end once `flag`, which must outlive this, is set.
  void InterruptOn(const std::atomic<bool>& flag);
  // Whether the file has been removed or replaced since it was opened.
  bool HasMoved() const;

 private:
  explicit Database(sqlite3* handle) : handle_(handle, sqlite3_close_v2) {}

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_SQLITE_H_
