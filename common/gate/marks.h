// The file $NPUD_SOCKET.marks, which gates can only read and which holds only
// zeros. Needs only libc.
//
// Marks tell a restarted npud what became of the bookings in its record, since
// a gate cannot report while npud is away. They are read locks on its bytes.
//
// Bells let npud wake a gate's helper thread, which can keep no descriptor in
// another's program. They are futexes on its first words. A ring that finds the
// thread awake is lost, so npud rings until it is answered.

#ifndef NPUD_COMMON_GATE_MARKS_H_
#define NPUD_COMMON_GATE_MARKS_H_

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdint>

namespace npud::gate {

inline constexpr char kMarksSuffix[] = ".marks";

// A gate picks one by chance. Two that share one only answer more often.
inline constexpr int kBells = 1024;
inline constexpr int kBellBytes = kBells * sizeof(uint32_t);

// Each is set before kAcquire is sent, and cleared before its end is reported.
enum class Marked {
  kBooking,  // Until the context is gone.
  kAsking,   // Until the context exists.
};

constexpr struct flock LockFor(uint64_t id, Marked what, short type) {
  const auto pair = static_cast<off_t>(id % (uint64_t{1} << 61));
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = 2 * pair + static_cast<off_t>(what),
          .l_len = 1};
}

// Returns whether anyone was asleep on it.
inline bool RingBell(const uint32_t* bell) {
  return syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX) > 0;
}

}  // namespace npud::gate

#endif  // NPUD_COMMON_GATE_MARKS_H_
