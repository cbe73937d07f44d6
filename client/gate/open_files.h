// Contexts belong to an open file, which lasts until its last descriptor is
// closed. The kernel is asked which descriptors share one, so the gate need not
// watch every way of copying a descriptor.

#ifndef NPUD_CLIENT_GATE_OPEN_FILES_H_
#define NPUD_CLIENT_GATE_OPEN_FILES_H_

#include <cstddef>

namespace npud::gate {

// Where the kernel will not say, two opens of one node count as the same.
bool IsSameOpenFile(int a, int b);

bool ClosesOnExec(int fd);

// Lists this process's descriptors, and perhaps some numbers that are not open.
class Descriptors {
 public:
  Descriptors();
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;
  ~Descriptors();

  // Negative at the end.
  int Next();

 private:
  const int folder_;
  int guess_ = 0;
  size_t offset_ = 0;
  size_t size_ = 0;
  alignas(8) char entries_[512];
};

// Returns a descriptor that `wanted` accepts, or -1.
template <typename Predicate>
int FindDescriptor(Predicate wanted) {
  Descriptors descriptors;
  int fd = descriptors.Next();
  while (fd >= 0 && !wanted(fd)) fd = descriptors.Next();
  return fd;
}

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_OPEN_FILES_H_
