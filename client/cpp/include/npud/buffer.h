#ifndef NPUD_BUFFER_H_
#define NPUD_BUFFER_H_

#include <cstddef>
#include <memory>
#include <type_traits>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "npud/export.h"

namespace npud {
namespace client {
struct Memory;
struct Private;
}  // namespace client

// Memory that the host and the NPU share, from Client::Allocate. It belongs to
// the client, so it passes between kernels and outlives them.
//
// Copies and sub-buffers refer to the same memory, which stays valid while any
// of them lives, even after the client or npud is gone. Leave the contents
// alone while a job that uses them is unfinished. A child of fork() shares
// them.
class Buffer {
 public:
  // Refers to nothing. As an argument, it is a gap.
  Buffer() = default;

  explicit operator bool() const { return memory_ != nullptr; }

  std::byte* data() const { return memory_ ? data_ : nullptr; }
  size_t size() const { return memory_ ? size_ : 0; }

  // The contents as whole elements of T. An allocation starts on a page; a
  // sub-buffer's offset must suit T's alignment.
  template <typename T>
  absl::Span<T> span() const {
    static_assert(std::is_trivially_copyable_v<T>);
    return {reinterpret_cast<T*>(data()), size() / sizeof(T)};
  }

  // Part of this buffer, in bytes, with no copy. InvalidArgument if the part is
  // empty or passes the end. The NPU needs an offset that is a multiple of 4.
  NPUD_API absl::StatusOr<Buffer> SubBuffer(size_t offset, size_t size) const;

 private:
  friend struct client::Private;

  std::shared_ptr<const client::Memory> memory_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace npud

#endif  // NPUD_BUFFER_H_
