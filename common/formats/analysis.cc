#include "common/formats/analysis.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace npud::formats {

const char* AccessName(Access access) {
  if (access == Access::kReadWrite) return "read_write";
  return access == Access::kRead ? "read" : "write";
}

std::string DescribeShiftFault(const BufferUse& use) {
  if (use.shift_fault == ShiftFault::kMissing) {
    return absl::StrCat(
        "the offsets into buffer ", use.index,
        " lack the shift of 0x80000000, which a raw stream must add from "
        "buffer 5 on; build the stream with the shift, as mlir-aie does for "
        "insts.bin, or pass it as an instruction ELF");
  }
  return absl::StrCat(
      "the ELF's offsets into buffer ", use.index,
      " seem to include the shift of 0x80000000, which is for raw streams "
      "only, since XRT adds it to an ELF's; build the ELF without the shift, "
      "or pass the raw stream with its xclbin");
}

const BufferUse* Analysis::Find(uint32_t index) const {
  const auto found = std::ranges::find(buffers, index, &BufferUse::index);
  return found == buffers.end() ? nullptr : &*found;
}

}  // namespace npud::formats
