// Repeats the calls that are known to fail now and then on a healthy NPU, as
// npud's workers do, and tells npud. Neither has any effect to undo.

#ifndef NPUD_CLIENT_GATE_RETRY_H_
#define NPUD_CLIENT_GATE_RETRY_H_

#include <cerrno>
#include <cstdint>

namespace npud::gate {

// The pauses between the tries of one call.
class Retries {
 public:
  enum class Of { kOpen, kQuery };

  explicit Retries(Of call) : call_(call) {}

  // Pauses and returns true if the call that has just failed with errno should
  // be made again. Keeps errno.
  bool Again();

 private:
  const Of call_;
  int failures_ = 0;
};

bool IsNpuPath(const char* path);

// Makes a `call` that opens `path`, and repeats it if that is an NPU.
template <typename Open>
int OpenWithRetries(const char* path, Open call) {
  int fd = call();
  if (fd >= 0 || errno == EFAULT || !IsNpuPath(path)) return fd;
  Retries retries(Retries::Of::kOpen);
  while (fd < 0 && retries.Again()) fd = call();
  return fd;
}

// The next ioctl, which repeats the query that XRT makes before a creation.
int IoctlWithRetries(int fd, unsigned long request, void* argument);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_RETRY_H_
