// Xclbins (container, tables, partition, XML) and full ELFs.

#include <algorithm>
#include <cstring>
#include <string>

#include "common/formats/design.h"
#include "tests/formats/job_promises.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::formats {
namespace {

// Whether the name finds a kernel, usable or not.
bool Selects(const Design& design, std::string_view name) {
  const absl::Status status = SelectKernel(design, name).status();
  return status.ok() ||
         std::ranges::find(design.kernels, status, &Kernel::defect) !=
             design.kernels.end();
}

void CheckKernel(const Design& design, const Kernel& kernel) {
  const bool full_elf = design.form == DesignForm::kFullElf;
  Require(Selects(design, kernel.name), "its name selects a kernel");
  if (!kernel.defect.ok()) {
    RequireClearRefusal(kernel.defect);
    return;
  }
  Require(kernel.analysis.has_value() == full_elf, "only an ELF has code");
  Require(full_elf || (kernel.Find(Role::kInstructions)->is_pointer &&
                       !kernel.Find(Role::kInstructionCount)->is_pointer),
          "an xclbin's kernel takes instructions");
  uint32_t index = 0;
  uint32_t buffers = 0;
  for (const Argument& argument : kernel.arguments) {
    Require(argument.index == index++, "arguments count from 0");
    Require(argument.role != Role::kBuffer || argument.buffer == buffers++,
            "buffers count from 0");
  }
  Require(buffers == kernel.buffer_count, "buffer_count counts the buffers");
  RequireExactPreflight(design, kernel, nullptr);
}

void Check(std::string_view bytes) {
  const absl::StatusOr<Design> design = ParseDesign(bytes);
  if (!design.ok()) {
    RequireClearRefusal(design.status());
    return;
  }
  Require(design->columns > 0, "a design has a width");
  Require(Selects(*design, ""), "a design has an NPU kernel");
  RequireClearRefusal(SelectKernel(*design, ":").status());
  for (const Kernel& kernel : design->kernels) {
    if (kernel.is_npu) CheckKernel(*design, kernel);
  }
}

}  // namespace
}  // namespace npud::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  npud::formats::Check(input);

  // A mutation that changes an xclbin's size would stop at its length field.
  constexpr size_t kLengthAt = 304;
  const uint64_t length = size;
  if (input.starts_with("xclbin2") && size >= kLengthAt + sizeof(length) &&
      std::memcmp(data + kLengthAt, &length, sizeof(length)) != 0) {
    std::string repaired(input);
    std::memcpy(repaired.data() + kLengthAt, &length, sizeof(length));
    npud::formats::Check(repaired);
  }
  return 0;
}
