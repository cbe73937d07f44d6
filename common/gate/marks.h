// How a restarted npud learns what became of the claims in its record. A gate
// has no thread with which to repeat a report that npud missed, so it also
// keeps each claim's state where npud can look it up: as read locks on bytes of
// the empty file $NPUD_SOCKET.marks. Needs only libc.

#ifndef NPUD_COMMON_GATE_MARKS_H_
#define NPUD_COMMON_GATE_MARKS_H_

#include <fcntl.h>

#include <cstdint>

namespace npud::gate {

inline constexpr char kMarksSuffix[] = ".marks";

// Each is set before kAcquire is sent, and cleared before its end is reported.
enum class Marked {
  kClaim,   // Until the context is gone.
  kAsking,  // Until the context exists.
};

constexpr struct flock LockFor(uint64_t id, Marked what, short type) {
  const auto pair = static_cast<off_t>(id % (uint64_t{1} << 61));
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = 2 * pair + static_cast<off_t>(what),
          .l_len = 1};
}

}  // namespace npud::gate

#endif  // NPUD_COMMON_GATE_MARKS_H_
