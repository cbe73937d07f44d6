// A full ELF has one section group for each instance of a kernel. The group
// names the instance's symbol, whose section index is in fact the index of the
// kernel's symbol, whose name is a mangled C++ signature.

#include "common/formats/full_elf.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/bytes.h"
#include "common/formats/elf_programs.h"
#include "common/formats/message.h"

namespace npud::formats {
namespace {

bool IsName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isgraph(c) && c != ':' && c != '(';
  });
}

// XRT understands "_Z", the name after its length, then pointers to void, char
// or int.
absl::StatusOr<Kernel> Demangle(std::string_view mangled) {
  const auto unreadable = [mangled] {
    return DamagedElf(Cat(Quoted(mangled),
                          " is not the signature of a kernel with up to ",
                          kMaxBuffers, " pointer arguments"));
  };
  if (!mangled.starts_with("_Z")) return unreadable();
  std::string_view rest = mangled.substr(2);
  size_t length = 0;
  rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), length).ptr -
                     rest.begin());
  if (length > rest.size() || !IsName(rest.substr(0, length))) {
    return unreadable();
  }
  Kernel kernel = {.name = std::string(rest.substr(0, length)), .is_npu = true};
  for (rest.remove_prefix(length); !rest.empty();) {
    const size_t type = rest.find_first_not_of('P');
    if (type == 0 || type != rest.find_first_of("vci") ||
        type == std::string_view::npos || kernel.buffer_count == kMaxBuffers) {
      return unreadable();
    }
    rest.remove_prefix(type + 1);
    const uint32_t index = kernel.buffer_count++;
    kernel.arguments.push_back({.index = index,
                                .name = Cat("argv", index),
                                .buffer = index,
                                .is_pointer = true});
  }
  return kernel;
}

absl::StatusOr<Kernel> KernelOfGroup(const ElfFile& file,
                                     const ElfFile::Section& group) {
  const auto find = [&file](uint32_t index, uint8_t type) {
    return index < file.symbols.size() && file.symbols[index].type == type
               ? &file.symbols[index]
               : nullptr;
  };
  const ElfFile::Symbol* instance = find(group.info, STT_OBJECT);
  const ElfFile::Symbol* signature =
      instance == nullptr ? nullptr : find(instance->section, STT_FUNC);
  if (signature == nullptr || !IsName(instance->name)) {
    return DamagedElf(Cat(Quoted(group.name), " names no kernel"));
  }
  NPUD_ASSIGN_OR_RETURN(Kernel kernel, Demangle(signature->name));
  kernel.instance = instance->name;
  kernel.name += ":" + kernel.instance;
  return kernel;
}

// Compilers also list the pieces that the entry point is made of. Those load no
// PDI, so alone they would run on an array that nothing has set up.
// Entries that move no buffer only set the array up, or time an empty run.
std::array<bool, 3> Rank(const Kernel& kernel) {
  return {!kernel.name.starts_with("main:"), kernel.analysis->buffers.empty(),
          !kernel.analysis->loads_pdi};
}

}  // namespace

absl::StatusOr<Design> ParseFullElf(const ElfFile& file) {
  std::string width(*file.configuration);
  width.resize(kWordBytes);
  Design design = {.form = DesignForm::kFullElf,
                   .columns = Load<uint32_t>(width, 0)};
  if (design.columns == 0) return DamagedElf("it asks for 0 columns");

  NPUD_ASSIGN_OR_RETURN(auto programs, AnalyzeElfPrograms(file));
  for (uint32_t index = 1; index < file.sections.size(); ++index) {
    const auto program = programs.find(index);
    if (program == programs.end()) continue;
    NPUD_ASSIGN_OR_RETURN(Kernel kernel,
                          KernelOfGroup(file, file.sections[index]));
    if (design.kernels.size() == kMaxKernels) {
      return Refuse("the ELF has more than ", kMaxKernels,
                    " kernels, the limit");
    }
    kernel.analysis = std::move(program->second);
    design.kernels.push_back(std::move(kernel));
  }
  if (design.kernels.empty()) return DamagedElf("it has no kernel with code");
  std::ranges::stable_sort(design.kernels, {}, Rank);
  design.likely_generation = design.kernels.front().analysis->generation;
  return design;
}

}  // namespace npud::formats
