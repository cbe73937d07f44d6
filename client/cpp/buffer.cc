#include "npud/buffer.h"

#include "absl/strings/str_cat.h"

namespace npud {

absl::StatusOr<Buffer> Buffer::SubBuffer(size_t offset, size_t size) const {
  if (size == 0 || offset > this->size() || size > this->size() - offset) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a buffer of ", this->size(), " bytes has no part of ", size,
        " bytes at offset ", offset, "; choose at least one byte within it"));
  }
  Buffer part = *this;
  part.data_ += offset;
  part.size_ = size;
  return part;
}

}  // namespace npud
