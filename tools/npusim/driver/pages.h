// Asks whether memory can be touched, without the risk of touching it.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_PAGES_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_PAGES_H_

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "tools/npusim/array/memory.h"

namespace npud::sim {

constexpr uint64_t RoundUp(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

// Uses futex operations that change nothing, because they report a bad address
// and every seccomp filter allows them.
inline bool PageAllows(uint64_t address, bool write) {
  const uint64_t page = address / kPageSize * kPageSize;
  uint32_t unused = 0;
  const long result =
      write ? syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
                      FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 1))
            : syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused,
                      0);
  return result >= 0 || errno == EAGAIN;
}

// The kernel refuses this advice, which is otherwise harmless, for locked
// pages.
inline bool PageIsLocked(uint64_t address) {
  void* page = reinterpret_cast<void*>(address / kPageSize * kPageSize);
  return madvise(page, kPageSize, MADV_COLD) != 0 && errno == EINVAL;
}

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_PAGES_H_
