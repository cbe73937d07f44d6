#include "npud/buffer.h"
#include "absl/strings/str_cat.h"
#include "npud/kernel.h"
#include <utility>
#include "client/cpp/connection.h"
#include "common/base/sha256.h"
#include "npud/job.h"
#include <algorithm>
#include "client/cpp/fork_guard.h"
#include "common/base/status_macros.h"
#include "npud/trace.h"
#include <cstdint>
#include <cstring>
#include "client/cpp/output_file.h"

namespace npud {
namespace {

absl::Status NoKernelError() {
  return absl::InvalidArgumentError(
      "this npud::Kernel is empty; get one from Client::Load");
}


// A connection ends all its jobs before it goes.
bool Await(client::PendingJob& job, client::Clock::time_point deadline) {
  if (!job.done) {
    if (const auto connection = job.connection.lock())
      connection->dispatcher().Await(job, deadline);
  }
  return job.done && AwaitLent(job, deadline);
}

}  // namespace

absl::StatusOr<Buffer> Buffer::SubBuffer(size_t offset, size_t size) const {
  if (size == 0 || offset > this->size() || size > this->size() - offset) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a buffer of ", this->size(), " bytes has no part of ", size,
        " bytes at offset ", offset, "; choose at least one byte within it"));
  }
  Buffer part = *this;
  part.data_ += offset;
  part.size_ = size;
  return part;
}


const KernelInfo& Kernel::info() const {
  static const auto* const kNone = new KernelInfo;
  return handle_ ? handle_->info : *kNone;
}

absl::StatusOr<RunResult> Kernel::Run(absl::Span<const Argument> arguments,
                                      const RunOptions& options) const {
  if (!handle_) return NoKernelError();
  return handle_->connection->Run({{this, arguments}}, options);
}

Future Kernel::Submit(absl::Span<const Argument> arguments,
                      const RunOptions& options) const {
  if (!handle_) return client::FailedFuture(NoKernelError());
  std::vector<Step> steps;
  steps.push_back({*this, {arguments.begin(), arguments.end()}});
  return handle_->connection->Submit(std::move(steps), options);
}

Kernel Kernel::WithInstructions(std::string_view bytes) const {
  Kernel kernel = *this;
  kernel.instructions_ = std::make_shared<client::Artifact>(client::Artifact{
      .bytes = std::string(bytes), .sha256 = Sha256Hex(bytes)});
  return kernel;
}

absl::StatusOr<bool> Kernel::Evict() const {
  if (!handle_) return NoKernelError();
  return handle_->connection->Evict(*handle_);
}


absl::StatusOr<RunResult> Future::Wait() const {
  if (!job_) {
    return absl::InvalidArgumentError(
        "this npud::Future is empty; get one from Submit");
  }
  if (!job_->done) NPUD_RETURN_IF_ERROR(client::CheckNotForked());
  Await(*job_, client::kNever);
  return job_->outcome;
}

bool Future::WaitFor(std::chrono::nanoseconds timeout) const {
  // Wait() then has its error ready.
  if (!job_ || !client::CheckNotForked().ok()) return true;
  const auto now = client::Clock::now();
  return Await(*job_, now + std::clamp(timeout, {}, client::kNever - now));
}

void Future::Cancel() const {
  if (!job_ || job_->done || !client::CheckNotForked().ok()) return;
  if (const auto connection = job_->connection.lock()) {
    connection->dispatcher().Cancel(*job_);
  }
}

std::string FormatTrace(const Buffer& trace) {
  std::string text;
  uint32_t word;
  for (size_t at = 0; at + sizeof(word) <= trace.size(); at += sizeof(word)) {
    std::memcpy(&word, trace.data() + at, sizeof(word));
    absl::StrAppend(&text, absl::Hex(word, absl::kZeroPad8), "\n");
  }
  return text;
}

absl::Status WriteTrace(const Buffer& trace,
                        const std::filesystem::path& path) {
  NPUD_ASSIGN_OR_RETURN(const auto file, client::OutputFile::Open(path));
  NPUD_RETURN_IF_ERROR(file->Write({FormatTrace(trace)}));
  return file->Commit();
}

}  // namespace npud
