#include "common/formats/design.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/elf_file.h"
#include "common/formats/file_kind.h"
#include "common/formats/full_elf.h"
#include "common/formats/hex_text.h"
#include "common/formats/message.h"
#include "common/formats/xclbin.h"
#include "common/formats/xclbin_sections.h"

namespace npud::formats {
namespace {

constexpr size_t kMaxListedKernels = 32;

std::string FormatUuid(std::string_view bytes) {
  if (bytes.size() != 16) return "";
  std::string text = absl::BytesToHexString(ForAbsl(bytes));
  for (const size_t at : {20, 16, 12, 8}) text.insert(at, "-");
  return text;
}

absl::Status Swapped(std::string_view what) {
  return Refuse("the design file holds instructions (", what,
                "); if the two are swapped, pass the xclbin first and the "
                "instructions second");
}

absl::StatusOr<Design> ParseXclbinFile(std::string_view bytes) {
  NPUD_ASSIGN_OR_RETURN(const XclbinSections sections,
                        ReadXclbinSections(bytes));
  NPUD_ASSIGN_OR_RETURN(Design design, ParseXclbin(sections));
  design.uuid = FormatUuid(sections.uuid);
  return design;
}

absl::StatusOr<Design> ParseElfFile(std::string_view bytes) {
  NPUD_ASSIGN_OR_RETURN(const ElfFile file, ReadElf(bytes));
  if (!file.configuration) return Swapped("an instruction ELF");
  NPUD_ASSIGN_OR_RETURN(Design design, ParseFullElf(file));
  design.uuid = FormatUuid(file.uid.value_or(""));
  return design;
}

std::string_view BaseName(const Kernel& kernel) {
  return std::string_view(kernel.name).substr(0, kernel.name.find(':'));
}

std::string ListNpuKernels(const Design& design) {
  std::vector<std::string> names;
  for (const Kernel& kernel : design.kernels) {
    if (!kernel.is_npu) continue;
    if (names.size() == kMaxListedKernels) {
      names.emplace_back("and more");
      break;
    }
    names.push_back(Quoted(BaseName(kernel) == kernel.name
                               ? kernel.name
                               : kernel.QualifiedName()));
  }
  return absl::StrJoin(names, ", ");
}

}  // namespace

const char* DesignFormName(DesignForm form) {
  return form == DesignForm::kXclbin ? "xclbin" : "full_elf";
}

std::string Kernel::QualifiedName() const {
  return Cat(BaseName(*this), instance.empty() ? "" : ":", instance);
}

const Argument* Kernel::Find(Role role) const {
  const auto found = std::ranges::find(arguments, role, &Argument::role);
  return found == arguments.end() ? nullptr : &*found;
}

const Argument* Kernel::FindBuffer(uint32_t buffer) const {
  const auto found = std::ranges::find_if(arguments, [&](const Argument& a) {
    return a.role == Role::kBuffer && a.buffer == buffer;
  });
  return found == arguments.end() ? nullptr : &*found;
}

absl::StatusOr<Design> ParseDesign(std::string_view untrusted) {
  if (untrusted.size() > kMaxDesignBytes) {
    return Refuse("the design has ", untrusted.size(), " bytes; the limit is ",
                  FormatBytes(kMaxDesignBytes));
  }
  const FileKind kind = KindOf(untrusted);
  if (kind == FileKind::kXclbin) return ParseXclbinFile(untrusted);
  if (kind == FileKind::kNpuElf) return ParseElfFile(untrusted);
  if (kind == FileKind::kTransaction || kind == FileKind::kLegacySequence ||
      kind == FileKind::kDpuSequence) {
    return Swapped(DescribeKind(untrusted));
  }
  if (kind == FileKind::kText) {
    const absl::StatusOr<HexWords> words = DecodeHexText(untrusted);
    if (words.ok() && !words->binary.empty()) return Swapped("hex text");
  }
  return Refuse("the design file is ", DescribeKind(untrusted),
                "; pass an xclbin or a full ELF, such as final.xclbin");
}

absl::StatusOr<const Kernel*> SelectKernel(const Design& design,
                                           std::string_view name) {
  bool placeholder = false;
  for (const Kernel& kernel : design.kernels) {
    const bool named = name == kernel.name || name == BaseName(kernel) ||
                       name == kernel.QualifiedName();
    if (kernel.is_npu && (named || name.empty())) {
      NPUD_RETURN_IF_ERROR(kernel.defect);
      return &kernel;
    }
    placeholder |= named;
  }
  return Refuse(
      placeholder ? "the design's kernel " : "the design has no kernel ",
      Quoted(name), placeholder ? " does not run on an NPU" : "",
      "; it has: ", ListNpuKernels(design));
}

}  // namespace npud::formats
