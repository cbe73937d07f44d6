// What npud has granted to gated programs, in the form that its successor
// reads.
//
// It is text: a header, and then a line for each grant.
//
//   npud-holds VERSION BOOT_ID MARKS_INODE
//   KIND PID INODE START_TIME UID ID COUNT MARKED COMMAND LABEL [TERMS]
//
// COMMAND and LABEL are in hex. TERMS are BELL IDLE_AFTER_MS FIRM POWER_MODE
// SCOPES, and the last is ID:MAX_HOLD_MS, for each. A context with no TERMS is
// firm. Fields that a later npud appends are ignored, so the version changes
// only if these take another meaning.
//
// Each grant is written before it is sent. It counts only if the boot id, and
// its process's pid, start time and pidfd inode, still match.

#ifndef NPUD_DAEMON_GATE_RECORD_H_
#define NPUD_DAEMON_GATE_RECORD_H_

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/gate/protocol.h"
#include "daemon/gate/peer_process.h"

namespace npud::daemon {

struct Grant {
  enum class Kind {
    kContext,
    kTurn,      // A slot, and the turn to create its context.
    kLateTurn,  // The same, after the turn expired.
    kReservation,
    // One that its command gave back, to queue for a larger one.
    kQueuedReservation,
  };

  bool is_reservation() const { return kind >= Kind::kReservation; }

  Kind kind = Kind::kContext;
  // Zero for exclusivity that has outlived the process that asked.
  ProcessKey process;
  uint64_t start_time = 0;
  uid_t uid = 0;
  // Whether the gate keeps marks for it (common/gate/marks.h).
  bool marked = false;
  // Its type, id, count, command and label.
  gate::Request request;
  // Those that the file has.
  gate::Terms terms;
};

struct Record {
  // One word, and empty if unknown.
  std::string boot_id;
  uint64_t marks_inode = 0;
  std::vector<Grant> grants;
  // Lines that Parse() had to skip.
  int damaged_lines = 0;

  std::string Format() const;
  // Fails if the header is damaged or of another version.
  static absl::StatusOr<Record> Parse(std::string_view text);
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_RECORD_H_
