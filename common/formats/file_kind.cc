#include "common/formats/file_kind.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/strings/escaping.h"
#include "common/formats/bytes.h"
#include "common/formats/hex_text.h"
#include "common/formats/message.h"
#include "common/formats/shim_dma.h"

namespace npud::formats {
namespace {

constexpr std::string_view kXclbinMagic("xclbin2\0", 8);
constexpr uint64_t kPdiMagic = 0x11223344'000000DD;
// npu1 and npu2 share one OS ABI.
constexpr uint8_t kNpuAbi = 69;
constexpr std::array<uint8_t, 6> kLaterAbis = {64, 65, 70, 75, 86, 105};
constexpr uint16_t kAieCoreMachine = 264;

// Any small integer reads as a no-op, so the first operation must be another.
bool BeginsLikeSequence(std::string_view bytes) {
  const WalkResult walk =
      WalkSequence(bytes.substr(0, kFileKindBytes), [](const ShimTransfer&) {});
  return Load<uint32_t>(bytes, 0) >> 24 != 0 && walk.operations > 1 &&
         walk.end != WalkResult::End::kUnknownOperation;
}

std::string DescribeForeignElf(std::string_view bytes) {
  if (Load<uint16_t>(bytes, offsetof(Elf32_Ehdr, e_machine)) ==
      kAieCoreMachine) {
    return "the program of one AIE core, which the compiler packs into the "
           "design";
  }
  const uint8_t abi = Load<uint8_t>(bytes, EI_OSABI);
  if (std::ranges::find(kLaterAbis, abi) != kLaterAbis.end()) {
    return Cat("an ELF for an AIE2PS or AIE4 part (OS ABI ", abi,
               "), which npud does not support");
  }
  return Cat("an ELF that is not for an NPU (its OS ABI is ", abi, ", not ",
             kNpuAbi, ")");
}

}  // namespace

FileKind KindOf(std::string_view bytes) {
  if (bytes.empty()) return FileKind::kEmpty;
  if (bytes.starts_with(kXclbinMagic)) return FileKind::kXclbin;
  if (bytes.starts_with(ELFMAG)) {
    const bool foreign =
        bytes.size() > EI_OSABI && Load<uint8_t>(bytes, EI_OSABI) != kNpuAbi;
    return foreign ? FileKind::kForeignElf : FileKind::kNpuElf;
  }
  if (Load<uint64_t>(bytes, 0) == kPdiMagic) return FileKind::kPdi;
  if (IsTransaction(bytes)) return FileKind::kTransaction;
  if (HasLegacyPreamble(bytes)) return FileKind::kLegacySequence;
  if (bytes.starts_with("version https://git-lfs")) {
    return FileKind::kLfsPointer;
  }
  if (LooksLikeText(bytes)) return FileKind::kText;
  return BeginsLikeSequence(bytes) ? FileKind::kDpuSequence
                                   : FileKind::kUnknown;
}

std::string DescribeKind(std::string_view bytes) {
  switch (KindOf(bytes)) {
    case FileKind::kEmpty:
      return "empty";
    case FileKind::kXclbin:
      return "an xclbin";
    case FileKind::kNpuElf:
      return "an NPU ELF";
    case FileKind::kForeignElf:
      return DescribeForeignElf(bytes);
    case FileKind::kPdi:
      return "a bare PDI (the boot image inside an xclbin)";
    case FileKind::kTransaction:
      return "a transaction stream";
    case FileKind::kLegacySequence:
      return "a legacy instruction sequence";
    case FileKind::kDpuSequence:
      return "probably a bare DPU sequence";
    case FileKind::kLfsPointer:
      return "a Git LFS pointer (`git lfs pull` fetches the real file)";
    case FileKind::kText:
      return "text";
    case FileKind::kUnknown:
      break;
  }
  if (ReadTransactionHeader(bytes)) return "a stream with an impossible header";
  return Cat("of no known form (first bytes: ",
             absl::BytesToHexString(ForAbsl(bytes.substr(0, 8))), ")");
}

}  // namespace npud::formats
