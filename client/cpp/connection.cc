#include "client/cpp/connection.h"

#include <bit>
#include <cstdlib>
#include <utility>

#include "absl/strings/match.h"
#include "client/cpp/buffers.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/messages.h"
#include "client/cpp/reconnector.h"
#include "common/base/sha256.h"
#include "common/base/status_macros.h"
#include "common/os/unix_socket.h"

namespace npud::client {
namespace {

// Large enough to matter to the quota.
constexpr size_t kScarceBufferBytes = size_t{16} << 20;

ClientOptions WithEnvironment(ClientOptions options) {
  if (options.socket.empty()) options.socket = DaemonSocketPath();
  if (const char* value = std::getenv("NPUD_FAST_PATH")) {
    for (const char* off : {"0", "off", "false", "no"})
      options.fast_path &= !absl::EqualsIgnoreCase(value, off);
  }
  return options;
}

// Sweeps only as the map doubles, so that many loads stay cheap.
template <typename Map>
void DropExpired(Map& map) {
  if (!std::has_single_bit(map.size())) return;
  std::erase_if(map, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(
    const ClientOptions& options) {
  if (options.answer_timeout.count() <= 0) {
    return absl::InvalidArgumentError("answer_timeout must be positive");
  }
  if (options.reconnect_timeout.count() < 0) {
    return absl::InvalidArgumentError(
        "reconnect_timeout is negative; give zero to turn reconnecting off");
  }
  NPUD_RETURN_IF_ERROR(CheckNotForked());
  std::shared_ptr<Connection> connection(
      new Connection(WithEnvironment(options)), [](Connection* unused) {
        if (CheckNotForked().ok()) delete unused;
      });
  NPUD_RETURN_IF_ERROR(connection->reconnector_->Connect());
  connection->device_ = connection->reconnector_->latest()->device();
  NPUD_RETURN_IF_ERROR(connection->dispatcher_.Start());
  return connection;
}

Connection::Connection(const ClientOptions& options)
    : reconnector_(std::make_unique<Reconnector>(options)),
      dispatcher_(*reconnector_,
                  {.fast_path = options.fast_path,
                   .reconnect = options.reconnect_timeout.count() > 0}) {}

Connection::~Connection() { Close(); }

void Connection::Close() {
  if (CheckNotForked().ok() && !closed_.exchange(true)) dispatcher_.Close();
}

absl::StatusOr<Kernel> Connection::Load(std::string_view design,
                                        std::string_view instructions,
                                        const KernelOptions& options) {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  dispatcher_.Prepare();
  const std::shared_ptr<Handle> handle(
      new Handle{
          .connection = shared_from_this(),
          .serial = ++last_serial_,
          .design = Retain(design),
          .instructions = instructions.empty() ? nullptr : Retain(instructions),
          .options = options},
      [](const Handle* unused) {
        unused->connection->Release(*unused, unused->options.pinned);
        delete unused;
      });
  NPUD_RETURN_IF_ERROR(reconnector_->Call([&](const auto& link) {
    NPUD_ASSIGN_OR_RETURN(handle->info, link->Load(*handle));
    if (options.pinned) handle->pin = PinOf(*handle->design, link->epoch());
    return absl::OkStatus();
  }));
  return Private::MakeKernel(handle);
}

absl::StatusOr<Buffer> Connection::Allocate(size_t size) {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  NPUD_ASSIGN_OR_RETURN(UniqueFd memfd, CreateSharedMemory(size));
  const std::shared_ptr<Memory> memory(
      new Memory{.connection = shared_from_this(), .serial = ++last_serial_},
      [size](const Memory* unused) {
        unused->connection->Release(*unused, size >= kScarceBufferBytes);
        delete unused;
      });
  // Before mapping, so that a size past npud's limit is refused in its words.
  NPUD_RETURN_IF_ERROR(reconnector_->Call([&](const auto& link) {
    return link->Attach(memory->serial, memfd.get());
  }));
  NPUD_ASSIGN_OR_RETURN(
      memory->mapping,
      Mapping::Create(memfd.get(), size, Mapping::Access::kReadWrite));
  memory->memfd.emplace(std::move(memfd));
  return Private::MakeBuffer(memory);
}

absl::StatusOr<RunResult> Connection::Run(const StepViews& steps,
                                          const RunOptions& options) {
  absl::StatusOr<RunResult> result = RunOnce(steps, options, /*by_hash=*/true);
  // npud has dropped the instructions since, and nothing ran.
  if (absl::IsNotFound(result.status()))
    return RunOnce(steps, options, /*by_hash=*/false);
  return result;
}

Future Connection::Submit(std::vector<Step> steps, const RunOptions& options) {
  // Never by hash: sending the job again would put it behind later ones.
  auto job = std::make_shared<PendingJob>();
  job->owned = std::move(steps);
  job->steps = ViewsOf(job->owned);
  job->options = options;
  job->connection = weak_from_this();
  absl::Status status = CheckUsable();
  if (status.ok()) status = CheckJob(*job, *this);
  if (!status.ok()) return FailedFuture(status);
  job->self = job;
  dispatcher_.Submit(*job);
  return Private::MakeFuture(std::move(job));
}

absl::StatusOr<bool> Connection::Evict(const Handle& handle) {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  // A call of its own would overtake them.
  NPUD_RETURN_IF_ERROR(dispatcher_.AwaitAll());
  v1::EvictResponse response;
  NPUD_RETURN_IF_ERROR(reconnector_->Call([&](const auto& link) {
    NPUD_ASSIGN_OR_RETURN(const uint64_t id, link->IdOf(handle));
    v1::EvictRequest request;
    request.set_kernel(id);
    NPUD_ASSIGN_OR_RETURN(response, link->channel().Evict(request));
    return absl::OkStatus();
  }));
  if (handle.pin) *handle.pin = 0;
  return response.evicted();
}

absl::StatusOr<DaemonStatus> Connection::GetStatus() {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  v1::DaemonStatus status;
  NPUD_RETURN_IF_ERROR(reconnector_->Call([&](const auto& link) {
    NPUD_ASSIGN_OR_RETURN(status, link->channel().GetStatus());
    return absl::OkStatus();
  }));
  return FromProto(status);
}

absl::Status Connection::CheckUsable() const {
  NPUD_RETURN_IF_ERROR(CheckNotForked());
  return closed_ ? ClosedError() : absl::OkStatus();
}

absl::StatusOr<RunResult> Connection::RunOnce(const StepViews& steps,
                                              const RunOptions& options,
                                              bool by_hash) {
  NPUD_RETURN_IF_ERROR(CheckUsable());
  PendingJob job = {.steps = steps, .options = options, .by_hash = by_hash};
  NPUD_RETURN_IF_ERROR(CheckJob(job, *this));
  dispatcher_.Submit(job);
  dispatcher_.Await(job, kNever);
  AwaitLent(job, kNever);
  return std::move(job.outcome);
}

std::shared_ptr<const Artifact> Connection::Retain(std::string_view bytes) {
  const std::string sha256 = Sha256Hex(bytes);
  const Locked lock(mutex_);
  std::shared_ptr<const Artifact> artifact = artifacts_[sha256].lock();
  if (artifact != nullptr) return artifact;
  artifact = std::make_shared<Artifact>(Artifact{std::string(bytes), sha256});
  artifacts_[sha256] = artifact;
  DropExpired(artifacts_);
  return artifact;
}

std::shared_ptr<ContextEpoch> Connection::PinOf(const Artifact& design,
                                                uint64_t epoch) {
  const Locked lock(mutex_);
  std::shared_ptr<ContextEpoch> pin = pins_[design.sha256].lock();
  if (pin != nullptr && !WasLost(*pin, epoch)) return pin;
  pin = std::make_shared<ContextEpoch>(0);
  pins_[design.sha256] = pin;
  DropExpired(pins_);
  return pin;
}

// Jobs keep what they use, so a release cannot overtake one.
template <typename T>
void Connection::Release(const T& unused, bool scarce) {
  if (!CheckUsable().ok()) return;
  const std::shared_ptr<Link> link = reconnector_->latest();
  link->Forget(unused);
  scarce ? link->SendReleases() : dispatcher_.SendReleases();
}

}  // namespace npud::client
