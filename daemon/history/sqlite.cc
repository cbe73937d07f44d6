#include "daemon/history/sqlite.h"

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace npud::daemon {
namespace {

constexpr int kBusyTimeoutMs = 2000;
constexpr int kStepsBetweenLooks = 100'000;

absl::Status ToStatus(sqlite3* database, int code) {
  if (code == SQLITE_OK) return absl::OkStatus();
  const char* message = sqlite3_errmsg(database);
  switch (code) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(message);
    case SQLITE_FULL:
      return absl::ResourceExhaustedError("the disk is full");
    case SQLITE_INTERRUPT:
      return absl::CancelledError(message);
    case SQLITE_ERROR:
      return absl::InternalError(message);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN: {
      const int error = sqlite3_system_errno(database);
      if (error == ENOSPC) return ToStatus(database, SQLITE_FULL);
      if (error == 0) break;
      return absl::UnavailableError(
          absl::StrCat(message, " (", std::strerror(error), ")"));
    }
    default:
      break;
  }
  return absl::UnavailableError(message);
}

}  // namespace

void Statement::Bind(int index, int64_t value) {
  sqlite3_bind_int64(handle_.get(), index, value);
}

void Statement::Bind(int index, std::string_view text) {
  // A null pointer would bind NULL.
  sqlite3_bind_text(handle_.get(), index, text.empty() ? "" : text.data(),
                    static_cast<int>(text.size()), SQLITE_TRANSIENT);
}

void Statement::BindNull(int index) { sqlite3_bind_null(handle_.get(), index); }

bool Statement::Next() { return sqlite3_step(handle_.get()) == SQLITE_ROW; }

absl::Status Statement::Finish() {
  return ToStatus(sqlite3_db_handle(handle_.get()),
                  sqlite3_reset(handle_.get()));
}

absl::Status Statement::Run() {
  Next();
  return Finish();
}

std::string_view Statement::Text(int column) const {
  // Asking for text would copy it, to add a NUL.
  const void* text = sqlite3_column_blob(handle_.get(), column);
  if (text == nullptr) return {};
  return {static_cast<const char*>(text),
          static_cast<size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

absl::StatusOr<Database> Database::Open(const std::string& path,
                                        Access access) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(
      path.c_str(), &handle,
      SQLITE_OPEN_NOMUTEX | (access == Access::kRead ? SQLITE_OPEN_READONLY
                                                     : SQLITE_OPEN_READWRITE),
      nullptr);
  Database database(handle);
  NPUD_RETURN_IF_ERROR(ToStatus(handle, code));
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  return database;
}

absl::Status Database::Execute(const std::string& sql) {
  return ToStatus(handle_.get(), sqlite3_exec(handle_.get(), sql.c_str(),
                                              nullptr, nullptr, nullptr));
}

absl::StatusOr<Statement> Database::Prepare(const std::string& sql) {
  sqlite3_stmt* handle = nullptr;
  NPUD_RETURN_IF_ERROR(ToStatus(
      handle_.get(),
      sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &handle, nullptr)));
  return Statement(handle);
}

absl::StatusOr<int64_t> Database::Number(const std::string& sql) {
  NPUD_ASSIGN_OR_RETURN(Statement statement, Prepare(sql));
  const int64_t number = statement.Next() ? statement.Number(0) : 0;
  NPUD_RETURN_IF_ERROR(statement.Finish());
  return number;
}

void Database::InterruptOn(const std::atomic<bool>& flag) {
  sqlite3_progress_handler(
      handle_.get(), kStepsBetweenLooks,
      [](void* set) { return *static_cast<std::atomic<bool>*>(set) ? 1 : 0; },
      const_cast<std::atomic<bool>*>(&flag));
}

bool Database::HasMoved() const {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

}  // namespace npud::daemon
