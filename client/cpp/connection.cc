#include "client/cpp/connection.h"

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/channel.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/job_stream.h"
#include "client/cpp/messages.h"
#include "common/base/endpoints.h"
#include "common/base/sha256.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/os/unix_socket.h"

namespace npud::client {
namespace {

constexpr size_t kMaxSentHashes = 1024;
// Large enough to matter to the quota.
constexpr size_t kScarceBufferBytes = size_t{16} << 20;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Printable also makes text the valid UTF-8 that protobuf insists on.
v1::HelloRequest Greeting(const ClientOptions& options) {
  std::string_view label = options.label;
  if (label.empty()) label = Variable(kLabelVariable);
  if (label.empty()) label = program_invocation_short_name;
  v1::HelloRequest request;
  request.set_label(Printable(label));
  request.set_share_group(Printable(options.share_group));
  request.set_command(Printable(Variable(kCommandVariable)));
  request.mutable_version()->set_release(kVersion);
  request.mutable_version()->set_api_level(kApiLevel);
  request.mutable_version()->set_oldest_api_level(kOldestApiLevel);
  return request;
}

absl::Status CheckVersion(const v1::HelloResponse& hello) {
  if (!hello.has_version()) return absl::OkStatus();
  const v1::Version& daemon = hello.version();
  const bool old_daemon = daemon.api_level() < kOldestApiLevel;
  if (!old_daemon && daemon.oldest_api_level() <= kApiLevel) {
    return absl::OkStatus();
  }
  return absl::UnimplementedError(absl::StrCat(
      "npud ", Printable(daemon.release()), " and libnpud ", kVersion,
      " do not work together; upgrade ", old_daemon ? "npud" : "libnpud"));
}

// Sends hashes first, and then the artifacts that npud says it lacks.
absl::StatusOr<v1::LoadKernelResponse> LoadKernel(
    Channel& channel, v1::KernelSpec spec, std::string_view design,
    std::string_view instructions) {
  std::vector<std::pair<v1::Artifact*, std::string_view>> artifacts = {
      {spec.mutable_design(), design}};
  if (!instructions.empty()) {
    artifacts.emplace_back(spec.mutable_instructions(), instructions);
  }
  for (const auto& [artifact, bytes] : artifacts) {
    artifact->set_sha256(Sha256Hex(bytes));
  }
  // One that was there may be dropped while the other is sent, so this loops.
  while (true) {
    NPUD_ASSIGN_OR_RETURN(v1::LoadKernelResponse response,
                          channel.LoadKernel(spec));
    if (response.missing().empty()) return response;
    bool added = false;
    for (const auto& [artifact, bytes] : artifacts) {
      if (artifact->has_sha256() &&
          absl::c_linear_search(response.missing(), artifact->sha256())) {
        artifact->set_data(bytes.data(), bytes.size());
        added = true;
      }
    }
    if (!added) {
      return absl::UnknownError("npud asks for files that it was just sent");
    }
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(
    const ClientOptions& options) {
  if (options.answer_timeout.count() <= 0) {
    return absl::InvalidArgumentError("answer_timeout must be positive");
  }
  ClientOptions resolved = options;
  if (resolved.socket.empty()) resolved.socket = DaemonSocketPath();
  NPUD_ASSIGN_OR_RETURN(
      std::unique_ptr<Channel> channel,
      Channel::Open(resolved.socket, absl::FromChrono(options.answer_timeout)));
  NPUD_ASSIGN_OR_RETURN(const v1::HelloResponse hello,
                        channel->Hello(Greeting(options)));
  NPUD_RETURN_IF_ERROR(CheckVersion(hello));
  return std::shared_ptr<Connection>(
      new Connection(std::move(channel), FromProto(hello.device()), resolved,
                     hello.buffer_token()),
      [](Connection* connection) {
        if (CheckNotForked().ok()) delete connection;
      });
}

Connection::Connection(std::unique_ptr<Channel> channel, DeviceInfo device,
                       const ClientOptions& options,
                       const std::string& buffer_token)
    : channel_(std::move(channel)),
      device_(std::move(device)),
      buffers_(options.socket, buffer_token,
               absl::FromChrono(options.answer_timeout)) {}

Connection::~Connection() { Close(); }

void Connection::Close() {
  if (!CheckNotForked().ok() || closed_.exchange(true)) return;
  {
    const absl::MutexLock lock(&mutex_);
    if (jobs_) jobs_->MarkClosed();
  }
  channel_->Shutdown();
  buffers_.Close();
}

absl::StatusOr<Kernel> Connection::Load(std::string_view design,
                                        std::string_view instructions,
                                        const KernelOptions& options) {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  NPUD_ASSIGN_OR_RETURN(
      const v1::LoadKernelResponse response,
      LoadKernel(*channel_, ToProto(options), design, instructions));
  return Private::MakeKernel({new Handle{.connection = shared_from_this(),
                                         .id = response.kernel(),
                                         .pinned = options.pinned,
                                         .info = FromProto(response)},
                              [](const Handle* handle) {
                                handle->connection->Release(*handle);
                                delete handle;
                              }});
}

absl::StatusOr<Buffer> Connection::Allocate(size_t size) {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  NPUD_ASSIGN_OR_RETURN(const UniqueFd memfd, CreateSharedMemory(size));
  // Before mapping, so that a size past npud's limit is refused in its words.
  NPUD_ASSIGN_OR_RETURN(const uint64_t id, buffers_.Attach(memfd.get()));
  const std::shared_ptr<Memory> memory(
      new Memory{.connection = shared_from_this(), .id = id},
      [](const Memory* unused) {
        unused->connection->Release(*unused);
        delete unused;
      });
  NPUD_ASSIGN_OR_RETURN(
      memory->mapping,
      Mapping::Create(memfd.get(), size, Mapping::Access::kReadWrite));
  return Private::MakeBuffer(memory);
}

absl::StatusOr<RunResult> Connection::Run(absl::Span<const Step> steps,
                                          const RunOptions& options) {
  bool sent_hash = false;
  absl::StatusOr<RunResult> result =
      Send(steps, options, [&](const Artifact& instructions) {
        const bool stored = NoteSent(instructions);
        sent_hash |= stored;
        return stored;
      }).Wait();
  // npud has dropped the instructions since, and nothing ran.
  if (sent_hash && absl::IsNotFound(result.status())) {
    return Submit(steps, options).Wait();
  }
  return result;
}

Future Connection::Submit(absl::Span<const Step> steps,
                          const RunOptions& options) {
  // Never by hash: sending the job again would put it behind later ones.
  return Send(steps, options, [](const Artifact&) { return false; });
}

void Connection::Cancel(uint64_t tag) {
  if (const auto jobs = Jobs(); jobs.ok()) (*jobs)->Cancel(tag);
}

absl::StatusOr<bool> Connection::Evict(const Handle& handle) {
  NPUD_ASSIGN_OR_RETURN(const JobStream* jobs, Jobs());
  // A call of its own could overtake jobs that are still on the stream.
  jobs->Drain();
  v1::EvictRequest request;
  request.set_kernel(handle.id);
  NPUD_ASSIGN_OR_RETURN(const v1::EvictResponse response,
                        channel_->Evict(request));
  return response.evicted();
}

absl::StatusOr<DaemonStatus> Connection::GetStatus() {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  NPUD_ASSIGN_OR_RETURN(const v1::DaemonStatus status, channel_->GetStatus());
  return FromProto(status);
}

absl::Status Connection::CheckUsable() const {
  NPUD_RETURN_IF_ERROR(CheckNotForked());
  return closed_ ? ClosedError() : absl::OkStatus();
}

absl::StatusOr<JobStream*> Connection::Jobs() {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  const absl::MutexLock lock(&mutex_);
  if (!jobs_) {
    NPUD_ASSIGN_OR_RETURN(jobs_, JobStream::Start(*channel_));
  }
  return jobs_.get();
}

Future Connection::Send(absl::Span<const Step> steps, const RunOptions& options,
                        absl::FunctionRef<bool(const Artifact&)> is_stored) {
  const absl::StatusOr<JobStream*> jobs = Jobs();
  if (!jobs.ok()) return Private::FailedFuture(jobs.status());
  absl::StatusOr<v1::Job> job = ToProto(*this, steps, options, is_stored);
  if (!job.ok()) return Private::FailedFuture(job.status());
  auto pending = std::make_shared<PendingJob>();
  pending->connection = weak_from_this();
  (*jobs)->Submit(*std::move(job), pending);
  return Private::MakeFuture(std::move(pending));
}

bool Connection::NoteSent(const Artifact& instructions) {
  const absl::MutexLock lock(&mutex_);
  if (sent_.size() >= kMaxSentHashes) sent_.clear();
  return !sent_.insert(instructions.sha256).second;
}

void Connection::Release(const Handle& handle) {
  v1::ReleaseRequest request;
  request.add_kernels(handle.id);
  Release(std::move(request), /*scarce=*/handle.pinned);
}

void Connection::Release(const Memory& memory) {
  v1::ReleaseRequest request;
  request.add_buffers(memory.id);
  Release(std::move(request),
          /*scarce=*/memory.mapping.bytes().size() >= kScarceBufferBytes);
}

void Connection::Release(v1::ReleaseRequest request, bool scarce) {
  const absl::StatusOr<JobStream*> jobs = Jobs();
  if (!jobs.ok()) return;
  // Only the stream keeps a release behind the jobs that use the thing, but
  // only a call of its own is over before the caller asks for another.
  if (scarce && (*jobs)->Idle()) {
    channel_->Release(request).IgnoreError();
  } else {
    (*jobs)->Release(std::move(request));
  }
}

}  // namespace npud::client
