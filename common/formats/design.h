// A design is what a hardware context is created from: an xclbin, or a full ELF
// that carries its own instructions.

#ifndef NPUD_COMMON_FORMATS_DESIGN_H_
#define NPUD_COMMON_FORMATS_DESIGN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/generation.h"
#include "common/formats/analysis.h"

namespace npud::formats {

enum class DesignForm { kXclbin, kFullElf };

// "xclbin" or "full_elf".
const char* DesignFormName(DesignForm form);

enum class Role { kOpcode, kInstructions, kInstructionCount, kBuffer };

struct Argument {
  uint32_t index = 0;  // For xrt::run::set_arg.
  std::string name;
  Role role = Role::kBuffer;
  uint32_t buffer = 0;  // For kBuffer: which one, counted from 0.
  // A pointer takes an xrt::bo. Anything else takes a uint64_t, and a buffer is
  // then passed as its address plus AddressShift (convention.h).
  bool is_pointer = false;
  // A pointer that the xclbin connects to no memory bank. XRT reads out of
  // bounds if it is given an xrt::bo, and does not mind it otherwise.
  bool lacks_bank = false;
};

struct Kernel {
  // As xrt::kernel or xrt::ext::kernel wants it: "kernel:instance" in a full
  // ELF. In an xclbin it is "kernel", or "kernel:{instance}" if there are
  // several instances. Each instance is a Kernel of its own.
  std::string name;
  std::string instance;
  // False for the placeholders that some xclbins list. Their arguments' roles
  // mean nothing, and SelectKernel never returns one.
  bool is_npu = false;
  // Not OK if this kernel cannot be used, which harms none of the others.
  absl::Status defect;
  std::vector<Argument> arguments;  // arguments[i].index == i.
  uint32_t buffer_count = 0;
  // Of its own instructions; present exactly for a full ELF.
  std::optional<Analysis> analysis;

  // "kernel:instance", as users write it.
  std::string QualifiedName() const;

  // Null if the kernel has no such argument.
  const Argument* Find(Role role) const;
  const Argument* FindBuffer(uint32_t buffer) const;
};

struct Design {
  DesignForm form = DesignForm::kXclbin;
  uint32_t columns = 0;  // The width that a context reserves; at least 1.
  std::string uuid;      // For display only: it survives edits. May be empty.
  // No field states the generation. This is a guess, good for a warning only.
  std::optional<Generation> likely_generation;
  // At least one is an NPU kernel. A full ELF's entry points come first.
  std::vector<Kernel> kernels;
};

// Tells the form by content. Refuses, with InvalidArgument, whatever is not an
// NPU design, and whatever XRT is known to crash on or to read out of bounds.
// The result keeps no reference to `untrusted`. Thread-safe.
absl::StatusOr<Design> ParseDesign(std::string_view untrusted);

// Finds "kernel" or "kernel:instance", or for an empty name the first NPU
// kernel. The result points into `design` and is never null. An unknown name
// gives InvalidArgument and lists the names there are, and a kernel with a
// defect gives that.
absl::StatusOr<const Kernel*> SelectKernel(const Design& design,
                                           std::string_view name);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_DESIGN_H_
