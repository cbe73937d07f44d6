#ifndef NPUD_COMMON_OS_UNIQUE_FD_H_
#define NPUD_COMMON_OS_UNIQUE_FD_H_

#include <unistd.h>

#include <utility>

namespace npud {

// Owns a file descriptor, or nothing if it is negative.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~UniqueFd() { Reset(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

  [[nodiscard]] int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1) {
    if (valid()) close(fd_);
    fd_ = fd;
  }

 private:
  int fd_ = -1;
};

}  // namespace npud

#endif  // NPUD_COMMON_OS_UNIQUE_FD_H_
