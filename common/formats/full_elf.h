#ifndef NPUD_COMMON_FORMATS_FULL_ELF_H_
#define NPUD_COMMON_FORMATS_FULL_ELF_H_

#include "absl/status/statusor.h"
#include "common/formats/design.h"
#include "common/formats/elf_file.h"

namespace npud::formats {

// REQUIRES: `file.configuration` is set. Leaves `uuid` empty.
absl::StatusOr<Design> ParseFullElf(const ElfFile& file);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_FULL_ELF_H_
