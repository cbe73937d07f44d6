#include "client/cpp/job_stream.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"

namespace npud::client {
namespace {

absl::Status EncodeArgument(const Argument& argument, Link& link,
                            v1::Argument& message) {
  const Buffer& buffer = argument.buffer;
  NPUD_ASSIGN_OR_RETURN(const uint64_t id, link.IdOf(buffer));
  message.set_access(static_cast<v1::Access>(argument.access));
  v1::Argument::Shared& shared = *message.mutable_shared();
  shared.set_buffer(id);
  shared.set_offset(buffer.data() -
                    Private::MemoryOf(buffer)->mapping.bytes().data());
  shared.set_size(buffer.size());
  if (!argument.dirty) return absl::OkStatus();
  v1::Argument::Dirty& dirty = *message.mutable_dirty();
  for (const Range& range : *argument.dirty) {
    v1::Range& added = *dirty.add_ranges();
    added.set_offset(range.offset);
    added.set_size(range.size);
  }
  return absl::OkStatus();
}

absl::Status EncodeStep(const StepView& step, bool by_hash, Link& link,
                        v1::Step& message) {
  NPUD_ASSIGN_OR_RETURN(const uint64_t id,
                        link.IdOf(*Private::HandleOf(*step.kernel)));
  message.set_kernel(id);
  for (uint32_t next = 0; const Argument& given : step.arguments) {
    const bool scratchpad = given.access == Access::kScratchpad;
    const uint32_t index = scratchpad ? 0 : next++;
    if (!given.buffer) continue;
    if (scratchpad && !link.has_scratchpads()) {
      return absl::UnimplementedError(
          "the running npud is too old to set a scratchpad; upgrade npud and "
          "restart it");
    }
    v1::Argument& argument = *message.add_arguments();
    argument.set_index(index);
    NPUD_RETURN_IF_ERROR(EncodeArgument(given, link, argument));
  }
  if (const Artifact* own = Private::InstructionsOf(*step.kernel)) {
    if (link.NoteSent(*own) && by_hash) {
      message.mutable_instructions()->set_sha256(own->sha256);
    } else {
      message.mutable_instructions()->set_data(own->bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<JobStream>> JobStream::Open(
    std::shared_ptr<Link> link) {
  auto stream = std::make_shared<JobStream>();
  auto marks = link->AttachMarks();
  if (absl::IsUnavailable(marks.status())) return marks.status();
  stream->marks_ = std::move(marks).value_or(nullptr);
  NPUD_ASSIGN_OR_RETURN(stream->call_, link->channel().Submit());
  stream->link_ = std::move(link);
  return stream;
}

void JobStream::Write(const v1::Submission& submission) {
  const Locked lock(write_mutex_);
  if (!finished_) call_->Write(submission);
}

absl::Status JobStream::Finish() {
  link_->Shutdown();
  const Locked lock(write_mutex_);
  finished_ = true;
  return call_->Finish();
}

absl::Status EncodeJob(const PendingJob& job, Link& link, v1::Job& message) {
  NPUD_RETURN_IF_ERROR(CheckContext(job, link.epoch()));
  for (const StepView& step : job.steps) {
    NPUD_RETURN_IF_ERROR(
        EncodeStep(step, job.by_hash, link, *message.add_steps()));
  }
  // gRPC would end the whole stream, and every job on it, for one message that
  // is too long.
  if (const size_t size = message.ByteSizeLong();
      size > formats::kMaxInstructionBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the job and its own instructions take ", FormatBytes(size),
        ", and the limit is ", FormatBytes(formats::kMaxInstructionBytes),
        "; split the chain, or load the instructions with the kernel"));
  }
  if (job.deadline != kNever) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        job.deadline - Clock::now());
    const int64_t rest = std::max<int64_t>(left.count(), 1);
    message.set_queue_timeout_ms(rest);
    message.set_waited_ms(
        std::max<int64_t>(job.options.queue_timeout.count() - rest, 0));
  }
  const RunOptions& options = job.options;
  message.set_priority(options.priority);
  message.set_run_timeout_ms(options.run_timeout.count());
  message.set_allow_failure(!options.fail_on_error);
  message.set_only_if_loaded(options.only_if_loaded);
  message.set_fresh_context(options.fresh_context);
  message.set_skip_preflight(!options.preflight);
  return absl::OkStatus();
}

}  // namespace npud::client
