#include "common/formats/testing/containers.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/formats/testing/streams.h"

namespace npud::formats {
namespace {

constexpr uint32_t kKernelId = 0x901;

uint32_t Size(const std::string& bytes) { return bytes.size(); }

std::string Padded(std::string text, size_t size) {
  text.resize(size);
  return text;
}

std::string KernelXml(const KernelSpec& kernel) {
  std::string xml = absl::StrFormat("<kernel name=\"%s\">", kernel.name);
  if (kernel.npu) {
    absl::StrAppendFormat(&xml, "<extended-data dpu_kernel_id=\"%#x\"/>",
                          kKernelId);
  }
  for (size_t i = 0; i < kernel.arguments.size(); ++i) {
    const int pointer = kernel.arguments[i].starts_with('*') ? 1 : 0;
    absl::StrAppendFormat(&xml,
                          R"(<arg name="%s" addressQualifier="%d" id="%d" )"
                          R"(size="0x8" offset="%d"/>)",
                          kernel.arguments[i].substr(pointer), pointer, i,
                          8 * i);
  }
  return xml + "</kernel>";
}

// Its commands are a register write and then the load of a core's program.
std::string Pdi(uint8_t first_program_byte) {
  return Padded(Binary({0xDD, 0x11223344}), 336) +
         Binary({4, 0x004F4443, 0x200, 8, 0, 0x20103, 0x232000, 1, 0xFF0105, 3,
                 0, 0x220000, first_program_byte});
}

std::string Partition(uint32_t columns, const std::string& pdi) {
  using Layout = XclbinBuilder;
  constexpr uint32_t kImageAt = Layout::kKernelIdAt + 8;
  std::string bytes(kImageAt, '\0');
  const auto put = [&bytes](size_t at, const Words& words) {
    bytes.replace(at, 4 * words.size(), Binary(words));
  };
  put(32, {columns});
  put(120, {1, Layout::kPdiAt});
  put(Layout::kPdiAt + 16, {Size(pdi), kImageAt, 1, Layout::kGroupAt});
  put(Layout::kGroupAt + 16, {1, Layout::kKernelIdAt});
  put(Layout::kKernelIdAt, {kKernelId});
  return bytes + pdi;
}

uint32_t AddName(std::string& table, const std::string& name) {
  const uint32_t offset = Size(table);
  table += name + '\0';
  return offset;
}

// Returns the symbol's index.
uint32_t AddSymbol(std::string& table, uint32_t name, uint32_t type,
                   uint32_t section) {
  table += Binary({name, 0, 0, section << 16 | type});
  return Size(table) / sizeof(Elf32_Sym) - 1;
}

std::string Note(const std::string& content) {
  return Binary({4, Size(content), 6}) + Padded("XRT", 4) + content;
}

}  // namespace

XclbinBuilder::XclbinBuilder(const std::vector<KernelSpec>& kernels,
                             uint32_t columns, uint8_t first_program_byte) {
  std::string xml;
  std::string units;
  std::string connections;
  for (const KernelSpec& kernel : kernels) {
    xml += KernelXml(kernel);
    for (const std::string& instance : kernel.instances) {
      for (uint32_t i = 0; i < kernel.arguments.size(); ++i) {
        if (kernel.arguments[i].starts_with('*') &&
            !kernel.arguments[i].ends_with('!')) {
          connections += Binary({i, Size(units) / 80, 0});
        }
      }
      units += Binary({7, 0, 0, 0}) + Padded(kernel.name + ":" + instance, 64);
    }
  }
  sections[kXml] = "<project><platform><device><core>" + xml +
                   "</core></device></platform></project>";
  sections[kUnits] = Binary({Size(units) / 80, 0}) + units;
  sections[kConnections] = Binary({Size(connections) / 12}) + connections;
  sections[kBanks] = Padded(Binary({1, 0}), 32) + Padded("HOST", 16);
  sections[kPartition] = Partition(columns, Pdi(first_program_byte));
}

std::string XclbinBuilder::Build() const {
  const uint32_t count = sections.size();
  std::string bytes = Padded(Padded("xclbin2", 416) + "0123456789abcdef", 448) +
                      Binary({count, 0});
  std::string contents;
  for (const auto& [kind, section] : sections) {
    bytes += Padded(Binary({kind}), 24) +
             Binary({456 + 40 * count + Size(contents), 0, Size(section), 0});
    contents += section;
  }
  bytes += contents;
  return WithWord(bytes, 304, Size(bytes));
}

ElfBuilder::ElfBuilder() {
  const std::string no_name(1, '\0');
  const std::string no_symbol(sizeof(Elf32_Sym), '\0');
  sections = {{"", SHT_NULL},
              {".shstrtab", SHT_STRTAB},
              {".strtab", SHT_STRTAB, no_name},
              {".symtab", SHT_SYMTAB, no_symbol, 2},
              {".dynstr", SHT_STRTAB, no_name},
              {".dynsym", SHT_DYNSYM, no_symbol, 4},
              {".rela.dyn", SHT_RELA, "", 5}};
}

uint32_t ElfBuilder::Add(Section section) {
  sections.push_back(std::move(section));
  return sections.size() - 1;
}

uint32_t ElfBuilder::AddCode(const std::string& stream) {
  return Add({.name = ".ctrltext", .data = stream});
}

void ElfBuilder::Relocate(uint32_t section, const std::string& symbol,
                          uint32_t offset, uint32_t addend, uint32_t type) {
  const uint32_t index =
      AddSymbol(Named(".dynsym").data, AddName(Named(".dynstr").data, symbol),
                STT_OBJECT, section);
  Named(".rela.dyn").data += Binary({offset, index << 8 | type, addend});
}

void ElfBuilder::MakeFull(uint32_t columns) {
  abi_version = 0x10;
  Add({".note.xrt.configuration", SHT_NOTE, Note(Binary({columns}))});
  Add({".note.xrt.UID", SHT_NOTE, Note("0123456789abcdef")});
}

void ElfBuilder::AddKernel(const std::string& mangled,
                           const std::string& instance, uint32_t code) {
  std::string& symbols = Named(".symtab").data;
  std::string& names = Named(".strtab").data;
  const uint32_t kernel =
      AddSymbol(symbols, AddName(names, mangled), STT_FUNC, 0);
  const uint32_t entry =
      AddSymbol(symbols, AddName(names, instance), STT_OBJECT, kernel);
  Add({".group", SHT_GROUP, Binary({1, code}), 3, entry});
}

ElfBuilder::Section& ElfBuilder::Named(const std::string& name) {
  return *std::ranges::find(sections, name, &Section::name);
}

std::string ElfBuilder::Build() const {
  std::string names;
  for (const Section& section : sections) AddName(names, section.name);
  std::string contents;
  std::string table;
  uint32_t name = 0;
  for (const Section& section : sections) {
    const std::string& data =
        section.name == ".shstrtab" ? names : section.data;
    const uint32_t offset = sizeof(Elf32_Ehdr) + contents.size();
    table += Binary({name, section.type, 0, 0, offset, Size(data), section.link,
                     section.info, 4, 0});
    name += Size(section.name) + 1;
    contents += Padded(data, (data.size() + 3) / 4 * 4);
  }
  const Elf32_Ehdr header = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB,
                  EV_CURRENT, abi, abi_version},
      .e_type = ET_EXEC,
      .e_version = EV_CURRENT,
      .e_shoff = static_cast<uint32_t>(sizeof(Elf32_Ehdr) + contents.size()),
      .e_ehsize = sizeof(Elf32_Ehdr),
      .e_shentsize = sizeof(Elf32_Shdr),
      .e_shnum = static_cast<uint16_t>(sections.size()),
      .e_shstrndx = 1};
  return std::string(reinterpret_cast<const char*>(&header), sizeof(header)) +
         contents + table;
}

ElfBuilder SampleInstructionElf() {
  ElfBuilder elf;
  const uint32_t code = elf.AddCode(SampleTransaction().Build());
  elf.Relocate(code, "3", kSampleDescriptors[0]);
  elf.Relocate(code, "5", kSampleDescriptors[1]);
  return elf;
}

ElfBuilder SampleFullElf() {
  ElfBuilder elf;
  elf.MakeFull(4);
  const uint32_t code = elf.AddCode(SampleTransaction().Build());
  elf.Relocate(code, "0", kSampleDescriptors[0]);
  elf.Relocate(code, "2", kSampleDescriptors[1]);
  elf.AddKernel("_Z4mainPcPcPc", "sequence", code);
  return elf;
}

std::map<std::string, std::string> SampleFiles() {
  const std::string stream = SampleTransaction().Build();
  std::string wide = "\xFF\xFE";
  for (const char c : "# UTF-16\r\n0x" + HexText(stream)) wide += {c, '\0'};
  const std::vector<KernelSpec> kernels = {{.name = "vadd", .npu = false},
                                           {.instances = {"left", "right"}}};
  const KernelSpec unbanked = {.name = "unbanked",
                               .arguments = {"opcode", "*instr", "n", "*in!"}};
  ElfBuilder shifted = SampleInstructionElf();
  shifted.Relocate(shifted.sections.size() - 1, "8", kSampleDescriptors[0],
                   kHostAddressShift);
  std::string core = ElfBuilder().Build();
  core[EI_OSABI] = 0;
  core = WithWord(core, offsetof(Elf32_Ehdr, e_type), 264 << 16 | ET_EXEC);
  return {{"unbanked.xclbin", XclbinBuilder({{}, unbanked}).Build()},
          {"shifted.elf", shifted.Build()},
          {"unshifted.bin",
           SampleTransaction().Transfer(5, Direction::kRead, 4).Build()},
          {"params.txt",
           "2 2\nat 0 i8 addr 0 64\nlength 1 i32 addr 1 8\n1\nlength at 8 72\n"
           "1\nmain:sequence 2 at length\n1\nat 4\n"},
          {"core.elf", core},
          {"every_operation.bin", SequenceOfEveryOperation()},
          {"kernels.xclbin", XclbinBuilder(kernels, 4, 0x44).Build()},
          {"full.elf", SampleFullElf().Build()},
          {"instructions.elf", SampleInstructionElf().Build()},
          {"transaction.bin", stream},
          {"transaction.txt", HexText(stream)},
          {"utf16.txt", wide},
          {"compact.bin", SampleTransaction({.compact = true}).Build()},
          {"legacy.bin", SampleSequence(/*preamble=*/true)},
          {"dpu.bin", SampleSequence(/*preamble=*/false)}};
}

}  // namespace npud::formats
