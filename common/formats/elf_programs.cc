#include "common/formats/elf_programs.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "common/base/status_macros.h"
#include "common/formats/analyzer.h"
#include "common/formats/bytes.h"
#include "common/formats/message.h"
#include "common/formats/shim_dma.h"

namespace npud::formats {
namespace {

// XRT joins a group's sections of each kind into one buffer, and knows the kind
// by a part of the name.
enum Kind : uint8_t { kCode, kPackets, kSave, kRestore, kPdi, kOther };
constexpr std::array<std::string_view, kOther> kKindNames = {
    ".ctrltext", ".ctrldata", ".preempt_save", ".preempt_restore", ".pdi"};

constexpr uint32_t kDescriptorRelocation = 5;
constexpr std::string_view kScratchpadSymbol = "scratch-pad-ctrl";
constexpr uint8_t kFirstAbiWithGroups = 0x10;

struct Place {
  uint32_t group = 0;
  Kind kind = kOther;
};

struct Program {
  std::string code;
  std::array<uint64_t, kOther> sizes = {};
  ElfBindings bindings;
  bool has_scratchpad = false;
};

Kind KindOf(std::string_view section) {
  uint8_t kind = 0;
  while (kind < kOther &&
         section.find(kKindNames[kind]) == std::string_view::npos) {
    ++kind;
  }
  return static_cast<Kind>(kind);
}

// How far past its offset XRT writes, or 0 for a type it does not know.
uint32_t PatchedBytes(uint32_t type) {
  constexpr std::array<uint32_t, 12> kWords = {0, 0, 9, 1, 4, 3,
                                               2, 4, 2, 3, 0, 10};
  return type < kWords.size() ? kWords[type] * kWordBytes : 0;
}

absl::StatusOr<std::vector<Place>> PlaceSections(const ElfFile& file) {
  std::vector<Place> places(file.sections.size());
  for (uint32_t index = 0; index < places.size(); ++index) {
    const ElfFile::Section& section = file.sections[index];
    places[index].kind = KindOf(section.name);
    if (section.type != SHT_GROUP || file.abi_version < kFirstAbiWithGroups) {
      continue;
    }
    // The first word holds flags.
    for (size_t at = kWordBytes; Holds(section.data, at, kWordBytes);
         at += kWordBytes) {
      const auto member = Load<uint32_t>(section.data, at);
      if (member >= places.size()) {
        return DamagedElf(
            Cat("a group lists section ", member, " of ", places.size()));
      }
      places[member].group = index;
    }
  }
  return places;
}

std::optional<uint64_t> BufferNamed(std::string_view symbol, bool full_elf) {
  constexpr size_t kMaxDigits = 10;
  const uint32_t first = full_elf ? 0 : kFirstBufferArgument;
  uint64_t argument = 0;
  if (symbol.size() > kMaxDigits ||
      !absl::SimpleAtoi(ForAbsl(symbol), &argument) || argument < first) {
    return std::nullopt;
  }
  return argument - first;
}

// XRT takes the first size that it meets for all of a file's kernels.
uint32_t ScratchpadBytes(const ElfFile& file) {
  for (const ElfFile::Relocation& relocation : file.relocations) {
    const ElfFile::Symbol& symbol = file.dynamic_symbols[relocation.symbol];
    if (symbol.name == kScratchpadSymbol && symbol.size > 0) return symbol.size;
  }
  return 0;
}

absl::Status Relocate(const ElfFile& file, const std::vector<Place>& places,
                      ElfFile::Relocation relocation,
                      std::map<uint32_t, Program>& programs) {
  if (relocation.symbol >= file.dynamic_symbols.size()) {
    return DamagedElf(Cat("a relocation names symbol ", relocation.symbol,
                          " of ", file.dynamic_symbols.size()));
  }
  const ElfFile::Symbol& symbol = file.dynamic_symbols[relocation.symbol];
  if (symbol.section >= places.size() ||
      places[symbol.section].kind == kOther) {
    return DamagedElf(Cat("a relocation is for section ", symbol.section,
                          ", which holds no code"));
  }
  if (file.abi_version == 1) {
    relocation.type = Bits(relocation.addend, 0, 4);
    relocation.addend >>= 4;
  }
  const Place place = places[symbol.section];
  Program& program = programs[place.group];
  const uint64_t end = uint64_t{relocation.offset} +
                       std::max(PatchedBytes(relocation.type), kWordBytes);
  if (end > program.sizes[place.kind]) {
    return DamagedElf(Cat("a relocation reaches byte ", end, " of ",
                          program.sizes[place.kind], " in ",
                          kKindNames[place.kind]));
  }
  program.has_scratchpad |= symbol.name == kScratchpadSymbol;
  if (place.kind == kCode && relocation.type == kDescriptorRelocation) {
    program.bindings.relocations[size_t{relocation.offset} + kWordBytes] = {
        BufferNamed(symbol.name, file.configuration.has_value()),
        relocation.addend};
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::map<uint32_t, Analysis>> AnalyzeElfPrograms(
    const ElfFile& file) {
  NPUD_ASSIGN_OR_RETURN(const std::vector<Place> places, PlaceSections(file));
  std::map<uint32_t, Program> programs;
  for (size_t index = 0; index < places.size(); ++index) {
    const auto [group, kind] = places[index];
    if (kind == kOther) continue;
    const std::string_view data = file.sections[index].data;
    programs[group].sizes[kind] += data.size();
    if (kind == kCode) programs[group].code += data;
  }
  for (const ElfFile::Relocation& relocation : file.relocations) {
    NPUD_RETURN_IF_ERROR(Relocate(file, places, relocation, programs));
  }

  const uint32_t scratchpad_bytes = ScratchpadBytes(file);
  std::map<uint32_t, Analysis> analyses;
  for (auto& [group, program] : programs) {
    if (program.code.empty()) continue;
    program.bindings.has_control_packets = program.sizes[kPackets] > 0;
    if (program.has_scratchpad) {
      program.bindings.scratchpad_bytes = scratchpad_bytes;
    }
    if (ReadTransactionHeader(program.code)) {
      analyses[group] = AnalyzeTransaction(program.code, &program.bindings);
    } else {
      analyses[group] = {
          .complete = false,
          .warnings = {"cannot tell what the instructions do to their "
                       "buffers: the ELF's code is not a transaction stream"}};
    }
  }
  return analyses;
}

}  // namespace npud::formats
