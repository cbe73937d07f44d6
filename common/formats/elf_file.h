// The parts of an NPU ELF, read with libelf and checked to lie within the file.

#ifndef NPUD_COMMON_FORMATS_ELF_FILE_H_
#define NPUD_COMMON_FORMATS_ELF_FILE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace npud::formats {

// Its views point into the bytes that were read.
struct ElfFile {
  struct Section {
    std::string_view name;
    uint32_t type = 0;
    uint32_t info = 0;
    std::string_view data;
  };
  struct Symbol {
    std::string_view name;
    uint8_t type = 0;
    uint32_t section = 0;
    uint32_t size = 0;
  };
  struct Relocation {
    uint32_t offset = 0;
    uint32_t symbol = 0;
    uint32_t type = 0;
    uint32_t addend = 0;
  };

  uint8_t abi_version = 0;
  std::vector<Section> sections;  // Together no larger than the file.
  std::vector<Symbol> symbols;
  std::vector<Symbol> dynamic_symbols;
  std::vector<Relocation> relocations;
  // The contents of XRT's two notes. The first makes the file a full ELF.
  std::optional<std::string_view> configuration;
  std::optional<std::string_view> uid;
};

// Takes time linear in `untrusted`, and accepts only ELF32, little-endian.
absl::StatusOr<ElfFile> ReadElf(std::string_view untrusted);

// InvalidArgument, with the advice that goes with any damaged ELF.
absl::Status DamagedElf(std::string_view detail);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_ELF_FILE_H_
