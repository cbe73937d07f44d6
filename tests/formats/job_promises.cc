#include "tests/formats/job_promises.h"

#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/formats/preflight.h"
#include "tests/fuzz/fuzz_target.h"

namespace npud::formats {

void RequireClearRefusal(const absl::Status& status) {
  const std::string message(status.message());
  Require(absl::IsInvalidArgument(status), "a refusal is InvalidArgument");
  Require(!message.empty() && Printable(message, SIZE_MAX) == message,
          "a refusal is printable");
}

void RequireExactPreflight(const Design& design, const Kernel& kernel,
                           const Instructions* instructions) {
  const Analysis* analysis = AnalysisOf(kernel, instructions);
  const auto loaded =
      PreflightLoad({Generation::kNpu2, 8}, design, kernel, instructions);
  if (!loaded.ok()) RequireClearRefusal(loaded.status());
  if (!loaded.ok() || analysis == nullptr) return;
  Require(analysis->complete || !loaded->empty(), "a blind spot is announced");
  if (!analysis->certain) return;

  std::vector<std::optional<uint64_t>> sizes(kernel.buffer_count);
  for (const BufferUse& use : analysis->buffers) {
    Require(use.index < sizes.size(), "the kernel declares each buffer");
    sizes[use.index] = use.bytes;
  }
  Require(PreflightRun(kernel, instructions, sizes).ok(), "exact sizes pass");
  for (std::optional<uint64_t>& size : sizes) {
    if (size.value_or(0) == 0) continue;
    --*size;
    RequireClearRefusal(PreflightRun(kernel, instructions, sizes));
    ++*size;
  }
}

}  // namespace npud::formats
