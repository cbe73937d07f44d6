#ifndef NPUD_DAEMON_SESSION_STEP_H_
#define NPUD_DAEMON_SESSION_STEP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/executor/job.h"
#include "daemon/session/buffers.h"
#include "daemon/session/kernel.h"
#include "proto/npud.pb.h"
#include "proto/worker.pb.h"

namespace npud::daemon {

// An inline buffer's data, within the request, and where it must be copied.
struct InlineInput {
  std::string_view data;
  std::shared_ptr<const UniqueFd> memory;
};

// An inline buffer whose bytes go back to the client.
struct InlineOutput {
  uint32_t step = 0;
  uint32_t index = 0;
  std::shared_ptr<Blob> blob;
};

// Checks a job's steps and binds every argument of their kernels' signatures,
// so that a worker has nothing left to decide.
class StepBinder {
 public:
  StepBinder(Buffers& buffers, Job& job, std::vector<InlineInput>& inputs,
             std::vector<InlineOutput>& outputs)
      : buffers_(buffers), job_(job), inputs_(inputs), outputs_(outputs) {}

  // Appends to the run and blobs of the job's last leg, and to the inputs and
  // outputs.
  absl::Status Add(const v1::Step& untrusted, const Kernel& kernel,
                   bool preflight);

  // A kernel whose scratchpad was given no values, if any.
  const std::optional<std::string>& unset_scratchpad() const {
    return unset_scratchpad_;
  }

  // The index of a written buffer that has only part of a cache line, if any.
  std::optional<uint32_t> shares_cache_line() const {
    return shares_cache_line_;
  }

 private:
  using Buffer = wire::Binding::Buffer;

  absl::StatusOr<Buffer> Resolve(const v1::Argument& untrusted,
                                 const formats::Analysis* analysis);
  // Empty for a kernel that has none.
  absl::StatusOr<std::optional<Buffer>> ResolveScratchpad(
      const v1::Step& untrusted, const formats::Kernel& kernel, uint32_t bytes);
  absl::StatusOr<Buffer> ResolveShared(const v1::Argument::Shared& untrusted);
  // `use` is null unless the instructions show a size.
  absl::StatusOr<Buffer> ResolveInline(const v1::Argument::Inline& given,
                                       const formats::BufferUse* use);
  absl::StatusOr<Buffer> ResolveMemory(const v1::Argument& untrusted,
                                       const formats::BufferUse* use);

  Buffers& buffers_;
  Job& job_;
  std::vector<InlineInput>& inputs_;
  std::vector<InlineOutput>& outputs_;
  uint64_t inline_bytes_ = 0;
  std::optional<uint32_t> shares_cache_line_;
  std::optional<std::string> unset_scratchpad_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_STEP_H_
