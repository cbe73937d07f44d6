// Checks a job before it takes a slot. Every refusal is InvalidArgument and
// names the cause, the numbers and the fix. What cannot be seen is never a
// reason to refuse. All functions are thread-safe.
//
//                    always                     unless the job turns it off
//   at load          CheckWidth, CheckPairing   PreflightLoad
//   for each run     CheckBufferCount,          PreflightRun
//                    CheckBanks
//
// Each Preflight function includes the checks on its left. `instructions` is
// null for a full ELF, and at load for a kernel that gets them with each run.

#ifndef NPUD_COMMON_FORMATS_PREFLIGHT_H_
#define NPUD_COMMON_FORMATS_PREFLIGHT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/generation.h"
#include "common/formats/design.h"
#include "common/formats/instructions.h"

namespace npud::formats {

struct Target {
  Generation generation = Generation::kNpu1;
  // The widest context that the driver grants: 5 on npu1, 8 on npu2.
  uint32_t columns = 0;
  bool runs_full_elfs = true;  // As far as the driver is concerned.
};

// The size of each buffer passed, by its number. An empty entry is a gap.
using BufferSizes = std::span<const std::optional<uint64_t>>;

// SelectKernel, but the default is a kernel that numbers its buffers as the
// instructions do, if there is one.
absl::StatusOr<const Kernel*> SelectKernelFor(const Design& design,
                                              std::string_view name,
                                              const Instructions* instructions);

// The driver refuses a design that is too wide with the errno of a full device.
absl::Status CheckWidth(const Target& target, const Design& design);

// A full ELF takes no other instructions.
absl::Status CheckPairing(const Design& design,
                          const Instructions* instructions);

// XRT crashes on a buffer that the kernel does not declare. `count` is the
// highest buffer number passed, plus one.
absl::Status CheckBufferCount(const Kernel& kernel, size_t count);

// Refuses a job that would bind an argument which has no memory bank.
absl::Status CheckBanks(const Kernel& kernel, const Instructions* instructions,
                        BufferSizes sizes);

// Returns the warnings, those of the analysis among them. Call it again for
// instructions that come with a run; it never walks the stream.
absl::StatusOr<std::vector<std::string>> PreflightLoad(
    const Target& target, const Design& design, const Kernel& kernel,
    const Instructions* instructions);

// Refuses missing instructions, and a buffer that is missing or too small.
// Allocates nothing unless it refuses.
absl::Status PreflightRun(const Kernel& kernel,
                          const Instructions* instructions, BufferSizes sizes);

// The kernel's own analysis for a full ELF, else that of `instructions`, else
// null.
const Analysis* AnalysisOf(const Kernel& kernel,
                           const Instructions* instructions);

}  // namespace npud::formats

#endif  // NPUD_COMMON_FORMATS_PREFLIGHT_H_
