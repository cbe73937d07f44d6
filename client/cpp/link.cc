#include "client/cpp/link.h"

#include <sys/utsname.h>

#include <cerrno>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "client/cpp/buffers.h"
#include "client/cpp/messages.h"
#include "common/base/endpoints.h"
#include "common/base/labels.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/version/exchange.h"

namespace npud::client {
namespace {

constexpr size_t kMaxSentHashes = 1024;
// An older npud starts a job whatever its bar says.
constexpr uint32_t kBarApiLevel = 2;
// npud keeps no more.
constexpr size_t kLabelBytes = 256;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Printable also makes text the valid UTF-8 that protobuf insists on.
v1::HelloRequest Greeting(const ClientOptions& options) {
  std::string label = InheritLabel(options.label, kLabelBytes);
  v1::HelloRequest request;
  if (utsname machine; label.empty() && uname(&machine) == 0)
    request.set_host(Printable(machine.nodename));
  if (label.empty()) label = Printable(program_invocation_short_name);
  request.set_label(label);
  request.set_share_group(Printable(options.share_group));
  request.set_command(Printable(Variable(kCommandVariable)));
  request.set_exclusive(options.exclusive);
  *request.mutable_version() = OwnVersion();
  return request;
}

// Sends hashes first, and then the artifacts that npud says it lacks.
absl::StatusOr<v1::LoadKernelResponse> LoadKernel(Channel& channel,
                                                  const Handle& handle) {
  v1::KernelSpec spec = ToProto(handle.options);
  std::vector<std::pair<v1::Artifact*, const Artifact*>> artifacts = {
      {spec.mutable_design(), handle.design.get()}};
  if (handle.instructions) {
    artifacts.emplace_back(spec.mutable_instructions(),
                           handle.instructions.get());
  }
  for (const auto& [message, file] : artifacts)
    message->set_sha256(file->sha256);
  // One that was there may be dropped while the other is sent, so this loops.
  while (true) {
    NPUD_ASSIGN_OR_RETURN(v1::LoadKernelResponse response,
                          channel.LoadKernel(spec));
    if (response.missing().empty()) return response;
    bool added = false;
    for (const auto& [message, file] : artifacts) {
      if (message->has_sha256() &&
          absl::c_linear_search(response.missing(), file->sha256)) {
        message->set_data(file->bytes);
        added = true;
      }
    }
    if (!added) {
      return absl::UnknownError("npud asks for files that it was just sent");
    }
  }
}

// Memory for the library's own use, and its id.
absl::StatusOr<std::pair<Mapping, uint64_t>> Share(BufferSocket& socket,
                                                   size_t size,
                                                   Clock::time_point give_up) {
  NPUD_ASSIGN_OR_RETURN(const UniqueFd memfd, CreateSharedMemory(size));
  NPUD_ASSIGN_OR_RETURN(
      Mapping mapping,
      Mapping::Create(memfd.get(), size, Mapping::Access::kReadWrite));
  NPUD_ASSIGN_OR_RETURN(const uint64_t id, socket.Attach(memfd.get(), give_up,
                                                         /*bookkeeping=*/true));
  return std::pair(std::move(mapping), id);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Link>> Link::Open(
    std::shared_ptr<Channel> channel, const ClientOptions& options,
    uint64_t epoch) {
  NPUD_ASSIGN_OR_RETURN(const v1::HelloResponse hello,
                        channel->Hello(Greeting(options)));
  v1::Version needed = OwnVersion();
  // An older npud would ignore the request.
  if (options.exclusive) needed.set_oldest_api_level(2);
  NPUD_RETURN_IF_ERROR(CheckVersions(needed, hello.version()));
  return std::make_shared<Link>(std::move(channel), hello, options, epoch);
}

Link::Link(std::shared_ptr<Channel> channel, const v1::HelloResponse& hello,
           const ClientOptions& options, uint64_t epoch)
    : channel_(std::move(channel)),
      epoch_(epoch),
      device_(FromProto(hello.device())),
      api_level_(hello.version().api_level()),
      buffers_(options.socket, hello.buffer_token(),
               absl::FromChrono(options.answer_timeout)) {}

void Link::Shutdown() {
  channel_->Shutdown();
  buffers_.Close();
}

absl::StatusOr<KernelInfo> Link::Load(const Handle& handle) {
  ++unanswered_loads_;
  absl::StatusOr<v1::LoadKernelResponse> loaded = LoadKernel(*channel_, handle);
  if (!IsSilence(loaded.status())) --unanswered_loads_;
  NPUD_ASSIGN_OR_RETURN(const v1::LoadKernelResponse response,
                        std::move(loaded));
  const Locked lock(mutex_);
  // Another thread may have loaded it meanwhile.
  if (!ids_.try_emplace(handle.serial, response.kernel()).second) {
    forgotten_.add_kernels(response.kernel());
  }
  return FromProto(response);
}

absl::Status Link::Attach(uint64_t serial, int memfd) {
  const UniqueFd lent = Lend(memfd);
  if (lent.valid()) memfd = lent.get();
  absl::StatusOr<uint64_t> id = buffers_.Attach(memfd, kNever);
  if (absl::IsResourceExhausted(id.status())) {
    // npud may still be charging for buffers that the program has dropped.
    SendReleases();
    id = buffers_.Attach(memfd, kNever);
  }
  NPUD_RETURN_IF_ERROR(id.status());
  const Locked lock(mutex_);
  ids_[serial] = *id;
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Link::IdOf(const Handle& handle) {
  if (const uint64_t id = Find(handle.serial)) return id;
  NPUD_RETURN_IF_ERROR(Load(handle).status());
  return Find(handle.serial);
}

absl::StatusOr<uint64_t> Link::IdOf(const Buffer& buffer) {
  const Memory& memory = *Private::MemoryOf(buffer);
  if (const uint64_t id = Find(memory.serial)) return id;
  const UniqueFd memfd = memory.memfd->Open();
  if (!memfd.valid())
    return ErrnoError(errno, "cannot give a buffer to the restarted npud");
  NPUD_RETURN_IF_ERROR(Attach(memory.serial, memfd.get()));
  return Find(memory.serial);
}

bool Link::NoteSent(const Artifact& instructions) {
  const Locked lock(mutex_);
  if (sent_.size() >= kMaxSentHashes) sent_.clear();
  return !sent_.insert(instructions.sha256).second;
}

void Link::Forget(const Handle& handle) {
  const Locked lock(mutex_);
  if (const auto id = ids_.extract(handle.serial))
    forgotten_.add_kernels(id.mapped());
}

void Link::Forget(const Memory& memory) {
  const Locked lock(mutex_);
  if (const auto id = ids_.extract(memory.serial))
    forgotten_.add_buffers(id.mapped());
}

void Link::SendReleases() {
  const Locked release_lock(release_mutex_);
  v1::ReleaseRequest request;
  {
    const Locked lock(mutex_);
    request.Swap(&forgotten_);
  }
  if (request.ByteSizeLong() == 0 || !IsSilence(channel_->Release(request))) {
    return;
  }
  // They go with the next ones. npud ignores an id that it has released.
  const Locked lock(mutex_);
  forgotten_.MergeFrom(request);
}

absl::StatusOr<std::shared_ptr<StartMarks>> Link::AttachMarks() {
  NPUD_ASSIGN_OR_RETURN(auto shared,
                        Share(buffers_, StartMarks::kSize, kNever));
  return std::make_shared<StartMarks>(std::move(shared.first), shared.second,
                                      api_level_ >= kBarApiLevel);
}

absl::StatusOr<AttachedRing> Link::AttachRing(size_t index,
                                              Clock::time_point give_up) {
  if (has_ring(index)) return rings_[index];
  NPUD_ASSIGN_OR_RETURN(auto shared,
                        Share(buffers_, sizeof(ring::Ring), give_up));
  const auto mapping = std::make_shared<Mapping>(std::move(shared.first));
  return rings_[index] = {{mapping, ring::Ring::In(mapping->bytes())},
                          shared.second};
}

uint64_t Link::Find(uint64_t serial) {
  const Locked lock(mutex_);
  const auto id = ids_.find(serial);
  return id == ids_.end() ? 0 : id->second;
}

}  // namespace npud::client
