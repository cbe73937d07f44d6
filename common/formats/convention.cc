#include "common/formats/convention.h"

#include "common/formats/bytes.h"
#include "common/formats/shim_dma.h"

namespace npud::formats {
namespace {

constexpr uint64_t kSequenceOpcode = 1;
// Deprecated. It takes a transaction inside a wrapper that AMD's host code
// adds, so it is no default for a plain one, even on the DPU family.
constexpr uint64_t kWrappedTransactionOpcode = 2;
constexpr uint64_t kTransactionOpcode = 3;

}  // namespace

Convention DefaultConvention(const Kernel& kernel, InstructionForm form) {
  if (form == InstructionForm::kLegacySequence ||
      form == InstructionForm::kDpuSequence) {
    return {kSequenceOpcode, CountUnit::kWords};
  }
  // A transaction states its own length, and hosts pass either unit. Kernels
  // without an opcode are from the time when all of them passed words.
  return {kTransactionOpcode, kernel.Find(Role::kOpcode) != nullptr
                                  ? CountUnit::kBytes
                                  : CountUnit::kWords};
}

uint64_t InstructionCount(const Instructions& instructions, CountUnit unit) {
  if (instructions.form == InstructionForm::kElf) return 0;
  return instructions.binary.size() /
         (unit == CountUnit::kWords ? kWordBytes : 1);
}

uint64_t AddressShift(uint64_t opcode) {
  return opcode == kWrappedTransactionOpcode ? kHostAddressShift : 0;
}

}  // namespace npud::formats
