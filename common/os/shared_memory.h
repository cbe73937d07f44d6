// Sealed memfds, and mappings of them.

#ifndef NPUD_COMMON_OS_SHARED_MEMORY_H_
#define NPUD_COMMON_OS_SHARED_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/os/unique_fd.h"

namespace npud {

// Returns a zero-filled memfd whose size can never change.
absl::StatusOr<UniqueFd> CreateSharedMemory(uint64_t size);

// Returns a memfd that holds `bytes` and can never change.
absl::StatusOr<UniqueFd> CreateSealedCopy(std::string_view bytes);

// Returns the size of a descriptor that another process sent, if it is a
// writable memfd that cannot shrink. Any other could fault whoever maps it.
absl::StatusOr<uint64_t> CheckSharedMemory(int untrusted_fd);

// Opens `memfd` anew, to be sent away. Invalid if that is not possible.
UniqueFd Lend(int memfd);

// Whether any process still has what Lend returned, open or mapped. A dead one
// does for as long as the driver keeps its memory for a run.
bool IsLent(int memfd);

// A mapping with an inaccessible page on either side, so that an overrun
// faults instead of reaching a neighbour.
class Mapping {
 public:
  enum class Access { kRead, kReadWrite };

  // Maps the first `size` bytes of `fd`, which may be closed afterwards.
  static absl::StatusOr<Mapping> Create(int fd, size_t size, Access access);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }
  std::string_view view() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

 private:
  explicit Mapping(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes_;
};

}  // namespace npud

#endif  // NPUD_COMMON_OS_SHARED_MEMORY_H_
