// The instruction streams inside an NPU ELF, put together as XRT does it.

#ifndef NPUD_COMMON_FORMATS_ELF_PROGRAMS_H_
#define NPUD_COMMON_FORMATS_ELF_PROGRAMS_H_

#include <cstdint>
#include <map>

#include "absl/status/statusor.h"
#include "common/formats/analysis.h"
#include "common/formats/elf_file.h"

namespace npud::formats {

// In an instruction ELF, the symbol "3" is buffer 0. In a full ELF, "0" is.
inline constexpr uint32_t kFirstBufferArgument = 3;

// Analyses each stream, by the index of its group's section; 0 stands for no
// group. Refuses relocations that would make XRT write out of bounds.
absl::StatusOr<std::map<uint32_t, Analysis>> AnalyzeElfPrograms(
    const ElfFile& file);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_ELF_PROGRAMS_H_
