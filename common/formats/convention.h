// The values that a run passes for a kernel's scalar arguments.

#ifndef NPUD_COMMON_FORMATS_CONVENTION_H_
#define NPUD_COMMON_FORMATS_CONVENTION_H_

#include <cstdint>

#include "common/formats/design.h"
#include "common/formats/instructions.h"

namespace npud::formats {

enum class CountUnit { kBytes, kWords };

struct Convention {
  uint64_t opcode = 0;  // Unused if the kernel has no Role::kOpcode.
  CountUnit count_unit = CountUnit::kBytes;
};

// The defaults, which a job may override.
Convention DefaultConvention(const Kernel& kernel, InstructionForm form);

// The value for Role::kInstructionCount. It is 0 for an instruction ELF, which
// passes 0 for Role::kInstructions too.
uint64_t InstructionCount(const Instructions& instructions, CountUnit unit);

// What to add to a buffer's address when it is passed as an integer.
uint64_t AddressShift(uint64_t opcode);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_CONVENTION_H_
