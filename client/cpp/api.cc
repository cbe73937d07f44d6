// The methods of the public types. They check their input, and leave the rest
// to the Connection.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/connection.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/output_file.h"
#include "common/base/generation.h"
#include "common/base/sha256.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/design_files.h"
#include "common/formats/parameter_file.h"
#include "common/os/file.h"
#include "npud/buffer.h"
#include "npud/client.h"
#include "npud/job.h"
#include "npud/kernel.h"
#include "npud/parameters.h"
#include "npud/trace.h"

namespace npud {
namespace {

std::optional<Generation> GenerationOf(const DeviceInfo& device) {
  for (const Generation generation : {Generation::kNpu1, Generation::kNpu2}) {
    if (device.generation == GenerationName(generation)) return generation;
  }
  return std::nullopt;
}

// Keeps a file's errno from reading as one of npud's causes.
absl::Status AsInputError(const absl::Status& status) {
  return absl::IsNotFound(status)
             ? status
             : absl::InvalidArgumentError(status.message());
}

absl::StatusOr<std::string> ReadArtifact(const std::filesystem::path& path,
                                         uint64_t limit) {
  absl::StatusOr<std::string> bytes = ReadFile(path, limit);
  if (!bytes.ok()) return AsInputError(bytes.status());
  if (bytes->empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(path.native()),
                     " is empty; check the step that should have written it"));
  }
  return bytes;
}

absl::Status CheckSize(const char* what, std::string_view bytes,
                       uint64_t limit) {
  if (bytes.size() <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(FormatBytes(bytes.size()), " of ", what,
                   " is past the limit of ", FormatBytes(limit)));
}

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

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  Client result;
  NPUD_ASSIGN_OR_RETURN(result.connection_, client::Connection::Open(options));
  return result;
}

Client& Client::operator=(Client&& other) noexcept {
  if (this != &other) {
    Close();
    connection_ = std::move(other.connection_);
  }
  return *this;
}

void Client::Close() {
  if (connection_) connection_->Close();
}

const DeviceInfo& Client::device() const {
  static const auto* const kNone = new DeviceInfo;
  return connection_ ? connection_->device() : *kNone;
}

absl::StatusOr<Kernel> Client::Load(const std::filesystem::path& design,
                                    const std::filesystem::path& instructions,
                                    const KernelOptions& options) const {
  std::error_code ignored;
  const absl::StatusOr<formats::DesignFiles> files =
      formats::ResolveDesignFiles(
          {.design = design,
           .instructions = instructions,
           .generation = GenerationOf(device()),
           // An xclbin named alone gets its instructions with each job.
           .need_instructions = std::filesystem::is_directory(design, ignored),
           .dpu_sequence = options.dpu_sequence});
  if (!files.ok()) return AsInputError(files.status());
  NPUD_ASSIGN_OR_RETURN(const std::string design_bytes,
                        ReadArtifact(files->design, formats::kMaxDesignBytes));
  std::string names = Quoted(files->design.native());
  std::string instruction_bytes;
  if (!files->instructions.empty()) {
    NPUD_ASSIGN_OR_RETURN(
        instruction_bytes,
        ReadArtifact(files->instructions, formats::kMaxInstructionBytes));
    absl::StrAppend(&names, " with ", Quoted(files->instructions.native()));
  }
  absl::StatusOr<Kernel> kernel =
      LoadBytes(design_bytes, instruction_bytes, options);
  if (kernel.ok() || absl::IsUnavailable(kernel.status())) return kernel;
  // npud never learns the files' names.
  return absl::Status(
      kernel.status().code(),
      absl::StrCat("cannot load ", names, ": ", kernel.status().message()));
}

absl::StatusOr<Kernel> Client::LoadBytes(std::string_view design,
                                         std::string_view instructions,
                                         const KernelOptions& options) const {
  if (!connection_) return client::ClosedError();
  NPUD_RETURN_IF_ERROR(CheckSize("design", design, formats::kMaxDesignBytes));
  NPUD_RETURN_IF_ERROR(
      CheckSize("instructions", instructions, formats::kMaxInstructionBytes));
  return connection_->Load(design, instructions, options);
}

absl::StatusOr<Buffer> Client::AllocateElements(size_t count,
                                                size_t each) const {
  if (!connection_) return client::ClosedError();
  if (count == 0) {
    return absl::InvalidArgumentError(
        "a buffer cannot be empty; to skip an argument, leave a gap");
  }
  if (count > PTRDIFF_MAX / each) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a buffer of ", count, " elements is past any limit"));
  }
  return connection_->Allocate(count * each);
}

absl::StatusOr<RunResult> Client::RunChain(absl::Span<const Step> steps,
                                           const RunOptions& options) const {
  if (!connection_) return client::ClosedError();
  return connection_->Run(client::ViewsOf(steps), options);
}

Future Client::SubmitChain(absl::Span<const Step> steps,
                           const RunOptions& options) const {
  if (!connection_) return client::FailedFuture(client::ClosedError());
  return connection_->Submit({steps.begin(), steps.end()}, options);
}

absl::StatusOr<DaemonStatus> Client::GetStatus() const {
  if (!connection_) return client::ClosedError();
  return connection_->GetStatus();
}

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

absl::StatusOr<Parameters> Parameters::Load(const std::filesystem::path& path,
                                            std::string_view kernel) {
  NPUD_ASSIGN_OR_RETURN(auto file, formats::ParameterFile::Read(path, kernel));
  return Parameters(std::make_shared<formats::ParameterFile>(std::move(file)));
}

absl::Status Parameters::Write(absl::Span<const ParameterValue> values,
                               absl::Span<uint32_t> scratchpad) const {
  NPUD_RETURN_IF_ERROR(file_->CheckSize(scratchpad.size()));
  absl::InlinedVector<uint32_t, 32> words(scratchpad.begin(), scratchpad.end());
  for (const auto& [name, number, is_bits] : values)
    NPUD_RETURN_IF_ERROR(file_->Set(name, number, is_bits, words));
  NPUD_RETURN_IF_ERROR(file_->CheckTogether(words));
  std::ranges::copy(words, scratchpad.begin());
  return absl::OkStatus();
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
