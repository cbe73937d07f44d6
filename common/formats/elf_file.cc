#include "common/formats/elf_file.h"

#include <libelf.h>

#include <cstring>
#include <memory>
#include <string>

#include "common/base/status_macros.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/bytes.h"
#include "common/formats/message.h"

namespace npud::formats {
namespace {

absl::StatusOr<std::string_view> NameAt(std::string_view table,
                                        uint32_t offset) {
  if (offset < table.size()) {
    const std::string_view rest = table.substr(offset, kMaxNameBytes + 1);
    if (const size_t end = rest.find('\0'); end != std::string_view::npos) {
      return rest.substr(0, end);
    }
  }
  return DamagedElf(Cat("a name lies outside its table or has over ",
                        kMaxNameBytes, " bytes"));
}

absl::Status Truncated(std::string_view part, uint64_t end, size_t size) {
  return Refuse("the ELF is truncated: ", part, " ends at byte ", end,
                ", but there are ", size, "; build or copy it again");
}

// libelf takes a file that lacks its section table for one with no sections.
absl::Status CheckHeader(std::string_view bytes) {
  Elf32_Ehdr header;
  if (bytes.size() < sizeof(header)) {
    return Truncated("its header", sizeof(header), bytes.size());
  }
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.e_ident[EI_CLASS] != ELFCLASS32 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB) {
    return DamagedElf("it is not 32-bit and little-endian");
  }
  if (header.e_shnum == 0 || header.e_shentsize != sizeof(Elf32_Shdr) ||
      header.e_shstrndx >= header.e_shnum) {
    return DamagedElf("its header describes no usable section table");
  }
  for (const uint64_t end :
       {header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize,
        header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize}) {
    if (end > bytes.size()) {
      return Truncated("a table of headers", end, bytes.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Elf32_Shdr>> ReadSectionHeaders(
    std::string_view bytes) {
  static const bool ready = elf_version(EV_CURRENT) != EV_NONE;
  // libelf wants an image that is aligned and that it may write to.
  std::string image(bytes);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      ready ? elf_memory(image.data(), image.size()) : nullptr, elf_end);
  size_t count = 0;
  if (elf == nullptr || elf_getshdrnum(elf.get(), &count) != 0) {
    return DamagedElf(elf_errmsg(-1));
  }
  std::vector<Elf32_Shdr> headers(count);
  for (size_t i = 0; i < count; ++i) {
    // It points into the image, where the table need not be aligned.
    const void* header = elf32_getshdr(elf_getscn(elf.get(), i));
    if (header == nullptr) return DamagedElf(elf_errmsg(-1));
    std::memcpy(&headers[i], header, sizeof(Elf32_Shdr));
  }
  return headers;
}

absl::StatusOr<std::vector<ElfFile::Section>> ReadSections(
    std::string_view bytes, const std::vector<Elf32_Shdr>& headers) {
  std::vector<ElfFile::Section> sections;
  uint64_t total = 0;
  for (const Elf32_Shdr& header : headers) {
    // XRT would copy from the null pointer that such a section gives it.
    if (header.sh_size > 0 &&
        (header.sh_type == SHT_NOBITS || header.sh_type == SHT_NULL)) {
      return DamagedElf("a section has a size but no content");
    }
    if (!Holds(bytes, header.sh_offset, header.sh_size)) {
      return Truncated(Cat("section ", sections.size()),
                       uint64_t{header.sh_offset} + header.sh_size,
                       bytes.size());
    }
    total += header.sh_size;
    sections.push_back(
        {.type = header.sh_type,
         .info = header.sh_info,
         .data = bytes.substr(header.sh_offset, header.sh_size)});
  }
  if (total > bytes.size()) return DamagedElf("its sections overlap");

  const auto names = Load<uint16_t>(bytes, offsetof(Elf32_Ehdr, e_shstrndx));
  if (names >= sections.size()) return DamagedElf("it has no section names");
  for (size_t i = 0; i < sections.size(); ++i) {
    NPUD_ASSIGN_OR_RETURN(sections[i].name,
                          NameAt(sections[names].data, headers[i].sh_name));
  }
  return sections;
}

// XRT finds sections by name, and takes the first.
std::optional<size_t> IndexOf(const ElfFile& file, std::string_view name) {
  for (size_t i = 0; i < file.sections.size(); ++i) {
    if (file.sections[i].name == name) return i;
  }
  return std::nullopt;
}

std::string_view DataOf(const ElfFile& file, std::optional<size_t> index) {
  return index && *index < file.sections.size() ? file.sections[*index].data
                                                : std::string_view();
}

// XRT casts these tables to arrays, whatever their headers say.
template <typename Entry>
absl::StatusOr<std::vector<Entry>> Entries(std::string_view table) {
  if (table.size() / sizeof(Entry) > kMaxElfEntries) {
    return Refuse("the ELF has ", table.size() / sizeof(Entry),
                  " symbols or relocations; the limit is ", kMaxElfEntries);
  }
  std::vector<Entry> entries(table.size() / sizeof(Entry));
  if (!entries.empty()) {
    std::memcpy(entries.data(), table.data(), entries.size() * sizeof(Entry));
  }
  return entries;
}

absl::StatusOr<std::vector<ElfFile::Symbol>> ReadSymbols(
    std::string_view table, std::string_view names) {
  NPUD_ASSIGN_OR_RETURN(const auto entries, Entries<Elf32_Sym>(table));
  std::vector<ElfFile::Symbol> symbols;
  for (const Elf32_Sym& entry : entries) {
    NPUD_ASSIGN_OR_RETURN(const std::string_view name,
                          NameAt(names, entry.st_name));
    symbols.push_back({name, static_cast<uint8_t>(ELF32_ST_TYPE(entry.st_info)),
                       entry.st_shndx, entry.st_size});
  }
  return symbols;
}

absl::StatusOr<std::optional<std::string_view>> ReadNote(
    const ElfFile& file, std::string_view name) {
  const std::optional<size_t> index = IndexOf(file, name);
  if (!index) return std::nullopt;
  const std::string_view note = file.sections[*index].data;
  const uint64_t owner = Load<uint32_t>(note, offsetof(Elf32_Nhdr, n_namesz));
  const uint64_t size = Load<uint32_t>(note, offsetof(Elf32_Nhdr, n_descsz));
  const uint64_t at = sizeof(Elf32_Nhdr) + (owner + 3) / 4 * 4;
  if (owner == 0 || !Holds(note, at, size)) {
    return DamagedElf(Cat(name, " holds no whole note"));
  }
  return note.substr(at, size);
}

}  // namespace

absl::Status DamagedElf(std::string_view detail) {
  return Refuse("the ELF is damaged: ", detail, "; build or copy it again");
}

absl::StatusOr<ElfFile> ReadElf(std::string_view untrusted) {
  NPUD_RETURN_IF_ERROR(CheckHeader(untrusted));
  NPUD_ASSIGN_OR_RETURN(const auto headers, ReadSectionHeaders(untrusted));
  ElfFile file = {.abi_version = Load<uint8_t>(untrusted, EI_ABIVERSION)};
  NPUD_ASSIGN_OR_RETURN(file.sections, ReadSections(untrusted, headers));
  const auto named = [&file](std::string_view name) {
    return DataOf(file, IndexOf(file, name));
  };

  if (const std::optional<size_t> index = IndexOf(file, ".symtab")) {
    NPUD_ASSIGN_OR_RETURN(file.symbols,
                          ReadSymbols(DataOf(file, index),
                                      DataOf(file, headers[*index].sh_link)));
  }
  if (!named(".rela.dyn").empty()) {
    NPUD_ASSIGN_OR_RETURN(file.dynamic_symbols,
                          ReadSymbols(named(".dynsym"), named(".dynstr")));
  }
  NPUD_ASSIGN_OR_RETURN(const auto entries,
                        Entries<Elf32_Rela>(named(".rela.dyn")));
  for (const Elf32_Rela& entry : entries) {
    file.relocations.push_back({entry.r_offset, ELF32_R_SYM(entry.r_info),
                                ELF32_R_TYPE(entry.r_info),
                                static_cast<uint32_t>(entry.r_addend)});
  }
  NPUD_ASSIGN_OR_RETURN(file.configuration,
                        ReadNote(file, ".note.xrt.configuration"));
  NPUD_ASSIGN_OR_RETURN(file.uid, ReadNote(file, ".note.xrt.UID"));
  return file;
}

}  // namespace npud::formats
