// What an instruction stream does to its buffers, as far as can be told without
// running it. This catches mistakes; it is no security boundary.

#ifndef NPUD_COMMON_FORMATS_ANALYSIS_H_
#define NPUD_COMMON_FORMATS_ANALYSIS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/base/generation.h"

namespace npud::formats {

enum class Access { kRead, kWrite, kReadWrite };

// "read", "write" or "read_write".
const char* AccessName(Access access);

// What is wrong with a buffer's kHostAddressShift (shim_dma.h).
enum class ShiftFault {
  kNone,
  kMissing,  // A raw transaction leaves it out, and so misses the buffer.
  // All of an ELF's offsets have it, and XRT adds it again. That is no fault if
  // the buffer really is so large.
  kDoubled,
};

struct BufferUse {
  uint32_t index = 0;  // Counts buffers from 0.
  Access access = Access::kRead;
  // The least size that holds all the stream is seen to reach. It is 0 if the
  // stream binds the buffer only to descriptors that were set up elsewhere, or
  // that a scratchpad changes.
  uint64_t bytes = 0;
  ShiftFault shift_fault = ShiftFault::kNone;

  bool operator==(const BufferUse&) const = default;
};

// The cause and the fix. REQUIRES: `use` has a shift fault.
std::string DescribeShiftFault(const BufferUse& use);

struct Analysis {
  // From a transaction's header. Sequences state neither.
  std::optional<Generation> generation;
  std::optional<uint32_t> columns;

  uint32_t operations = 0;
  bool loads_pdi = false;
  // The size of the scratchpad that an ELF's instructions take values from, as
  // XRT allocates it. 0 if there is none.
  uint32_t scratchpad_bytes = 0;

  // By rising index. A buffer that the stream is not seen to touch is left out.
  std::vector<BufferUse> buffers;

  // If false, the job may touch more than `buffers` says, and `warnings` says
  // why. Narrow a cache flush by `buffers` only when this is true.
  bool complete = true;
  // If false, the job may also touch less, so `buffers` justifies no refusal.
  bool certain = true;
  std::vector<std::string> warnings;

  // Not OK if the stream is truncated or contradicts itself. Preflight refuses
  // such a stream; with preflight off it runs as raw words.
  absl::Status damage;

  // Null if the stream is not seen to touch buffer `index`.
  const BufferUse* Find(uint32_t index) const;
};

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_ANALYSIS_H_
