// The gate keeps no descriptor in the program: it connects when it has
// something to say, npud follows the process by pidfd, and a mapping keeps each
// lock. Without this file, contexts are firm.

#ifndef NPUD_CLIENT_GATE_MARK_H_
#define NPUD_CLIENT_GATE_MARK_H_

#include <cstdint>
#include <utility>

#include "client/gate/system.h"
#include "common/gate/marks.h"

namespace npud::gate {

// npud's file of marks and bells, open for a moment.
class MarksFile {
 public:
  MarksFile();
  MarksFile(const MarksFile&) = delete;
  MarksFile& operator=(const MarksFile&) = delete;
  ~MarksFile();

  bool is_open() const { return fd_ >= 0; }
  int fd() const { return fd_; }
  Inode inode() const { return Inode::Of(fd_); }
  // Null if it has no bells. A child does not inherit the mapping.
  uint32_t* MapBells() const;

 private:
  int fd_ = -1;
};

// One of the locks of common/gate/marks.h, if it could be taken. A mapping
// keeps it rather than a descriptor, so the program cannot close it, a child
// does not inherit it, and an exec clears it.
class Mark {
 public:
  Mark(uint64_t id, Marked what);
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark() { Clear(); }

  void Clear() { Clear(Release()); }

  // For a table that cannot hold objects. Null stands for no mark.
  void* Release() { return std::exchange(mapping_, nullptr); }
  static void Clear(void* released);

 private:
  void* mapping_ = nullptr;
};

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_MARK_H_
