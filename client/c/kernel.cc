// The C API's kernels.

#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "client/c/boundary.h"
#include "client/c/objects.h"

namespace npud::c {
namespace {

absl::StatusOr<KernelOptions> Convert(const npud_kernel_options* theirs) {
  NPUD_ASSIGN_OR_RETURN(const npud_kernel_options given, Read(theirs));
  constexpr uint64_t kUnits = NPUD_KERNEL_COUNT_WORDS | NPUD_KERNEL_COUNT_BYTES;
  NPUD_RETURN_IF_ERROR(
      CheckFlags(given.flags,
                 NPUD_KERNEL_PINNED | NPUD_KERNEL_NO_PREFLIGHT |
                     NPUD_KERNEL_DPU_SEQUENCE | NPUD_KERNEL_SET_OPCODE | kUnits,
                 "npud_kernel_options.flags"));
  const auto has = [&](uint64_t flags) {
    return (given.flags & flags) == flags;
  };
  if (has(kUnits)) {
    return absl::InvalidArgumentError(
        "instructions are counted in words or in bytes; choose one");
  }
  KernelOptions options = {.name = OrEmpty(given.name),
                           .pinned = has(NPUD_KERNEL_PINNED),
                           .dpu_sequence = has(NPUD_KERNEL_DPU_SEQUENCE),
                           .preflight = !has(NPUD_KERNEL_NO_PREFLIGHT)};
  if (has(NPUD_KERNEL_SET_OPCODE)) options.opcode = given.opcode;
  if (has(NPUD_KERNEL_COUNT_WORDS)) options.count_unit = CountUnit::kWords;
  if (has(NPUD_KERNEL_COUNT_BYTES)) options.count_unit = CountUnit::kBytes;
  return options;
}

absl::StatusOr<std::string_view> View(const void* data, size_t size,
                                      const char* name) {
  if (size == 0) return std::string_view();
  NPUD_RETURN_IF_ERROR(Require(data, name));
  return std::string_view(static_cast<const char*>(data), size);
}

npud_code Load(
    const npud_client* client, const npud_kernel_options* given,
    npud_kernel** out,
    absl::FunctionRef<absl::StatusOr<Kernel>(const KernelOptions&)> load) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(client, "client"));
    NPUD_RETURN_IF_ERROR(Require(out, "kernel"));
    NPUD_ASSIGN_OR_RETURN(const KernelOptions options, Convert(given));
    NPUD_ASSIGN_OR_RETURN(Kernel kernel, load(options));
    *out = new npud_kernel{client->client, std::move(kernel)};
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace npud::c

using npud::c::Guarded;
using npud::c::Require;
using npud::c::View;

npud_code npud_load(const npud_client* client, const char* design,
                    const char* instructions,
                    const npud_kernel_options* options, npud_kernel** kernel) {
  return npud::c::Load(
      client, options, kernel,
      [&](const auto& converted) -> absl::StatusOr<npud::Kernel> {
        NPUD_RETURN_IF_ERROR(Require(design, "design"));
        return client->client->Load(design, npud::c::OrEmpty(instructions),
                                    converted);
      });
}

npud_code npud_load_bytes(const npud_client* client, const void* design,
                          size_t design_size, const void* instructions,
                          size_t instructions_size,
                          const npud_kernel_options* options,
                          npud_kernel** kernel) {
  return npud::c::Load(
      client, options, kernel,
      [&](const auto& converted) -> absl::StatusOr<npud::Kernel> {
        NPUD_ASSIGN_OR_RETURN(const auto design_bytes,
                              View(design, design_size, "design"));
        NPUD_ASSIGN_OR_RETURN(
            const auto instruction_bytes,
            View(instructions, instructions_size, "instructions"));
        return client->client->LoadBytes(design_bytes, instruction_bytes,
                                         converted);
      });
}

npud_code npud_kernel_with_instructions(const npud_kernel* kernel,
                                        const void* instructions, size_t size,
                                        npud_kernel** variant) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(kernel, "kernel"));
    NPUD_RETURN_IF_ERROR(Require(variant, "variant"));
    NPUD_ASSIGN_OR_RETURN(const auto bytes,
                          View(instructions, size, "instructions"));
    *variant =
        new npud_kernel{kernel->client, kernel->kernel.WithInstructions(bytes)};
    return absl::OkStatus();
  });
}

npud_code npud_kernel_describe(const npud_kernel* kernel,
                               npud_kernel_info* info) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(kernel, "kernel"));
    NPUD_RETURN_IF_ERROR(Require(info, "info"));
    NPUD_RETURN_IF_ERROR(npud::c::CheckWritable(info));
    const npud::KernelInfo& ours = kernel->kernel.info();
    // Copies, because the kernel may be freed before they are read.
    thread_local std::string name;
    thread_local std::string warnings;
    name = ours.name;
    warnings = npud::c::Lines(ours.warnings);
    npud::c::Write({.name = name.c_str(),
                    .warnings = warnings.c_str(),
                    .buffer_count = ours.buffer_count,
                    .scratchpad_bytes = ours.scratchpad_bytes},
                   info);
    return absl::OkStatus();
  });
}

uint32_t npud_kernel_access(const npud_kernel* kernel, size_t index,
                            size_t* size) {
  npud::BufferUse found;
  if (kernel != nullptr) {
    for (const npud::BufferUse& use : kernel->kernel.info().buffers) {
      if (use.index == index) found = use;
    }
  }
  if (size != nullptr) *size = found.bytes;
  return static_cast<uint32_t>(found.access);
}

npud_code npud_kernel_evict(const npud_kernel* kernel, int* evicted) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(kernel, "kernel"));
    NPUD_ASSIGN_OR_RETURN(const bool had_one, kernel->kernel.Evict());
    if (evicted != nullptr) *evicted = had_one ? 1 : 0;
    return absl::OkStatus();
  });
}

void npud_kernel_free(npud_kernel* kernel) { delete kernel; }
