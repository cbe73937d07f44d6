// Tells what a file is from its first bytes. Names mislead: most published
// files called insts.txt are binary.

#ifndef NPUD_COMMON_FORMATS_FILE_KIND_H_
#define NPUD_COMMON_FORMATS_FILE_KIND_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace npud::formats {

enum class FileKind {
  kEmpty,
  kXclbin,
  kNpuElf,  // A full ELF or an instruction ELF.
  kForeignElf,
  kPdi,
  kTransaction,
  kLegacySequence,
  kDpuSequence,  // Only a guess, since it has no header.
  kLfsPointer,
  kText,
  kUnknown,
};

// KindOf looks no further than this.
inline constexpr size_t kFileKindBytes = 256;

FileKind KindOf(std::string_view bytes);

// Completes "the file is ...", such as "a bare PDI (a boot image)".
std::string DescribeKind(std::string_view bytes);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_FILE_KIND_H_
