// What a job is given, and what it returns.

#ifndef NPUD_JOB_H_
#define NPUD_JOB_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npud/buffer.h"
#include "npud/daemon_status.h"
#include "npud/export.h"

namespace npud {
namespace client {
struct PendingJob;
}  // namespace client

// How the NPU uses a buffer. For kScratchpad, see Scratchpad().
enum class Access { kUnknown, kRead, kWrite, kReadWrite, kScratchpad };

// Bytes, from the start of an argument.
struct Range {
  size_t offset = 0;
  size_t size = 0;
};

// A job's Nth argument is the kernel's Nth buffer. A plain Buffer is always
// correct; `access` and `dirty` only save cache flushes.
struct Argument {
  // A gap: that buffer is not passed.
  Argument() = default;
  Argument(Buffer buffer,  // NOLINT(google-explicit-constructor)
           Access access = Access::kUnknown,
           std::optional<std::vector<Range>> dirty = std::nullopt)
      : buffer(std::move(buffer)), access(access), dirty(std::move(dirty)) {}

  Buffer buffer;
  // kRead skips the flush after the run.
  Access access = Access::kUnknown;
  // What the host wrote since the buffer's last run. Unset means everything,
  // and an empty list nothing.
  std::optional<std::vector<Range>> dirty;
};

// An argument whose contents the host has not changed since its last run.
inline Argument Unchanged(Buffer buffer, Access access = Access::kUnknown) {
  return {std::move(buffer), access, std::vector<Range>()};
}

// The values of a kernel's scratchpad, KernelInfo::scratchpad_bytes of them. It
// does not count as one of the kernel's buffers. Each run takes what `buffer`
// holds as that run starts. parameters.h writes values by name.
inline Argument Scratchpad(Buffer buffer) {
  return {std::move(buffer), Access::kScratchpad};
}

struct RunOptions {
  // From -2 to 2. Higher goes first, and waiting makes up for a lower one.
  int priority = 0;
  // How long the job may wait to start. Zero means npud's default. Any other
  // value holds even if npud does not answer, though up to 3 s late.
  std::chrono::milliseconds queue_timeout{0};
  // How long it may then run. Zero means npud's default.
  std::chrono::milliseconds run_timeout{0};
  // If false, a run that does not complete is a result instead of kAborted.
  bool fail_on_error = true;
  // Gives kFailedPrecondition instead of reloading an evicted context.
  bool only_if_loaded = false;
  // Runs in a new context that is destroyed afterwards.
  bool fresh_context = false;
  // If false, buffers are not checked against the instructions.
  bool preflight = true;
  Reserved reserved = {};
};

// Only kCompleted is success. kLost: the run may have started, and what ran it
// died. It is never repeated.
enum class RunState { kUnknown, kCompleted, kError, kAbort, kTimeout, kLost };

// kReloaded: created again, after the kernel's earlier context went away.
enum class ContextUse { kUnknown, kCreated, kReused, kReloaded };

// Who caused a kTimeout or kAbort. kPossible: others were using the NPU, so the
// job may have been a bystander.
enum class Blame { kNone, kCertain, kPossible };

// "completed", "reloaded" and so on.
NPUD_API const char* ToString(RunState state);
NPUD_API const char* ToString(ContextUse use);
NPUD_API const char* ToString(Blame blame);

struct Timing {
  // Waiting for earlier jobs, a slot and the turn to create a context.
  std::chrono::nanoseconds queue{0};
  // Readying the context, the kernel and the buffers.
  std::chrono::nanoseconds load{0};
  // Cache flushes, and copies where the driver refuses user pointers.
  std::chrono::nanoseconds sync{0};
  // From submission to completion.
  std::chrono::nanoseconds npu{0};
};

// What newer firmware says of a context whose run timed out.
struct ContextHealth {
  uint32_t instruction_index = 0;
  uint32_t context_pc = 0;
  uint32_t fatal_error_type = 0;
  uint32_t exception_type = 0;
  uint32_t exception_pc = 0;
  uint32_t module = 0;
};

struct RunResult {
  RunState state = RunState::kUnknown;
  std::string detail;  // Why the state is not kCompleted.
  ContextUse context = ContextUse::kUnknown;
  Timing timing;
  bool simulated = false;  // The device is npusim.
  std::vector<std::string> warnings;
  // `detail` has these three in words.
  Blame blame = Blame::kNone;
  int driver_errno = 0;
  std::optional<ContextHealth> health;
  // Names the job in npud's log and history. 0 on the fast path.
  uint64_t job_id = 0;
  // The job went straight to its worker, through shared memory.
  bool fast_path = false;
  // The context's tile state is known to have lasted since this kernel's last
  // run. False for its first run, and whenever npud cannot be sure.
  alignas(8) bool state_kept = false;
  PowerMode power_mode = PowerMode::kUnknown;
  StillReserved<7> reserved = {};
};

// A submitted job. Copies refer to the same job, and any thread may use them.
// Dropping them all leaves the job to run.
class [[nodiscard]] Future {
 public:
  // Blocks until the job ends, and returns what Kernel::Run would have. It may
  // be called again.
  NPUD_API absl::StatusOr<RunResult> Wait() const;

  // Returns whether the job ended within `timeout`. Zero polls.
  NPUD_API bool WaitFor(std::chrono::nanoseconds timeout) const;

  // Withdraws the job if it is still queued, without waiting. Wait() then gives
  // kCancelled if it was, and otherwise the job's outcome.
  NPUD_API void Cancel() const;

 private:
  friend struct client::Private;

  std::shared_ptr<client::PendingJob> job_;
};

}  // namespace npud

#endif  // NPUD_JOB_H_
