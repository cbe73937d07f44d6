// The two files beside the socket through which grants outlive npud:
// SOCKET.holds, which is a Record, and SOCKET.marks (common/gate/marks.h).

#ifndef NPUD_DAEMON_GATE_JOURNAL_H_
#define NPUD_DAEMON_GATE_JOURNAL_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/gate/marks.h"
#include "common/loop/event_loop.h"
#include "common/os/shared_memory.h"
#include "common/os/unique_fd.h"
#include "daemon/gate/record.h"

namespace npud::daemon {

class Journal {
 public:
  using Collector = std::function<std::vector<Grant>()>;

  // With an empty `socket` it keeps nothing. Destroying it leaves the files.
  Journal(EventLoop& loop, const std::string& socket, Collector collect);

  // The last npud's grants, as their marks now have them. Whether their
  // processes live is left to the caller. A record that is damaged, or of
  // another boot, version or user, is logged and passed over.
  //
  // npud must be listening, so that a gate that clears a mark after this also
  // gets its report through.
  std::vector<Grant> Load() const;

  // Replaces the record in one step. On failure the old one stays.
  absl::Status Save();
  // Saves once the current callback has returned.
  void SaveSoon();

  bool HasMark(uint64_t id, gate::Marked what) const;
  bool has_bells() const { return !bells_.bytes().empty(); }
  // `bell` is below kBells.
  void Ring(int bell) const;

 private:
  absl::StatusOr<Record> Read() const;
  absl::Status Write(const Record& record);

  EventLoop& loop_;
  const std::string path_;
  const Collector collect_;
  const std::string boot_id_;
  UniqueFd marks_;
  Mapping bells_;
  uint64_t marks_inode_ = 0;
  // What the file holds, if that is known.
  std::optional<std::string> saved_;
  bool failing_ = false;
  EventLoop::Handle save_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_JOURNAL_H_
