#include "common/formats/analysis.h"

#include <algorithm>

namespace npud::formats {

const char* AccessName(Access access) {
  if (access == Access::kReadWrite) return "read_write";
  return access == Access::kRead ? "read" : "write";
}

const BufferUse* Analysis::Find(uint32_t index) const {
  const auto found = std::ranges::find(buffers, index, &BufferUse::index);
  return found == buffers.end() ? nullptr : &*found;
}

}  // namespace npud::formats
