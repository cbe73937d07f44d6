#ifndef NPUD_KERNEL_H_
#define NPUD_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "npud/export.h"
#include "npud/job.h"

namespace npud {
namespace client {
struct Artifact;
struct Handle;
}  // namespace client

enum class CountUnit { kDefault, kWords, kBytes };

struct KernelOptions {
  // Empty selects the design's first NPU kernel.
  std::string name = {};
  // Override the kernel's opcode, and the unit of its instruction count.
  std::optional<uint64_t> opcode = {};
  CountUnit count_unit = CountUnit::kDefault;
  // The context is never evicted to make room. If it is destroyed all the same,
  // runs give kDataLoss until Evict is called. Others' runs still cost it its
  // tile state, which RunResult::state_kept and a warning then tell.
  bool pinned = false;
  // Takes instructions of no recognised form as a bare DPU sequence.
  bool dpu_sequence = false;
  // If false, neither the load nor any job on this kernel is checked.
  bool preflight = true;
  Reserved reserved = {};
};

struct BufferUse {
  size_t index = 0;
  Access access = Access::kUnknown;
  size_t bytes = 0;  // The smallest size that is accepted.
};

struct KernelInfo {
  std::string name;
  size_t buffer_count = 0;         // How many the kernel declares.
  std::vector<BufferUse> buffers;  // What the instructions were seen to do.
  std::vector<std::string> warnings;
  size_t scratchpad_bytes = 0;  // 0 if it has no scratchpad.
  StillReserved<7> reserved = {};
};

// A design, a kernel in it and its instructions, from Client::Load. It gets a
// context when it runs and survives losing it, so kernels may outnumber the
// device's contexts. Copies share one handle, which the last of them releases.
// Any thread may use them.
class Kernel {
 public:
  // Refers to nothing; its jobs are refused.
  Kernel() = default;

  NPUD_API const KernelInfo& info() const;

  // Runs a job and waits for it. client.h lists the errors.
  NPUD_API absl::StatusOr<RunResult> Run(absl::Span<const Argument> arguments,
                                         const RunOptions& options = {}) const;

  // Queues a job. A client's jobs run one at a time, by priority and then in
  // the order submitted. Every error comes from the future. The kernel and the
  // buffers may be dropped meanwhile.
  NPUD_API Future Submit(absl::Span<const Argument> arguments,
                         const RunOptions& options = {}) const;

  // The same handle, but its jobs run these instructions instead: the contents
  // of an instruction file, or the words themselves. Does not contact npud, and
  // info() still describes the instructions that were loaded.
  NPUD_API Kernel WithInstructions(std::string_view bytes) const;
  Kernel WithInstructions(absl::Span<const uint32_t> words) const {
    return WithInstructions(std::string_view(
        reinterpret_cast<const char*>(words.data()), words.size() * 4));
  }

  // Waits for the client's jobs so far, then destroys this kernel's context.
  // Returns whether it had one. Its next run starts in a new context.
  NPUD_API absl::StatusOr<bool> Evict() const;

 private:
  friend struct client::Private;

  std::shared_ptr<const client::Handle> handle_;
  std::shared_ptr<const client::Artifact> instructions_;
};

// One link of a chain; see Client::RunChain.
struct Step {
  Kernel kernel;
  std::vector<Argument> arguments;
};

}  // namespace npud

#endif  // NPUD_KERNEL_H_
