// Bounds on artifacts, each well above real use.

#ifndef NPUD_COMMON_FORMATS_ARTIFACT_LIMITS_H_
#define NPUD_COMMON_FORMATS_ARTIFACT_LIMITS_H_

#include <cstdint>

namespace npud::formats {

inline constexpr uint64_t kMaxDesignBytes = uint64_t{256} << 20;
// As a file. Decoded instructions must also fit the device's heap.
inline constexpr uint64_t kMaxInstructionBytes = uint64_t{256} << 20;
// Buffers of one kernel.
inline constexpr uint32_t kMaxBuffers = 256;
// Kernels of one design, counting each instance.
inline constexpr uint32_t kMaxKernels = 1024;
// Relocations of one ELF, and the entries of each of its symbol tables.
inline constexpr uint32_t kMaxElfEntries = 1 << 20;
// Of a kernel, an instance or an argument.
inline constexpr uint32_t kMaxNameBytes = 1024;

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_ARTIFACT_LIMITS_H_
