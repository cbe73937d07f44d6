// FILE.ids, beside the history file: the numbers that the next npud starts
// from.
//
// It is apart from the database and is overwritten in place, so that job ids go
// on although the database is damaged or the disk is full. Its lock keeps a
// second npud away from both.

#ifndef NPUD_DAEMON_HISTORY_ID_FILE_H_
#define NPUD_DAEMON_HISTORY_ID_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

struct UsedIds {
  // No job has had this id, or a higher one.
  uint64_t next_job = 1;
  uint64_t npud_start = 0;
};

class IdFile {
 public:
  // Creates it if need be, and locks it.
  static absl::StatusOr<IdFile> Open(const std::string& history_path);

  // Nothing if it is new or makes no sense.
  std::optional<UsedIds> Read() const;
  // What is written outlasts the process at once, and the machine after Sync.
  absl::Status Write(const UsedIds& ids);
  void Sync();

 private:
  explicit IdFile(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_HISTORY_ID_FILE_H_
