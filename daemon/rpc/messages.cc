#include "daemon/rpc/messages.h"

#include <grpcpp/impl/codegen/proto_utils.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/os/shared_memory.h"

namespace npud::daemon {
namespace {

// Of a request apart from its artifacts and inline data. This is what is read
// under the lock.
constexpr size_t kMaxPlainBytes = 4 << 20;
// What a large message must leave for everything else.
constexpr size_t kSpareBytes = 64 << 20;

// Runs `work`, which takes up to `copies` times `bytes`, if there is that much.
// Asking first matters, since others may be less able to handle a failure.
absl::Status WithMemory(size_t bytes, size_t copies, const char* what,
                        absl::FunctionRef<absl::Status()> work) {
  try {
    if (bytes <= kSlowBytes) return work();
    const size_t needed = bytes * copies + kSpareBytes;
    void* const room = mmap(nullptr, needed, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room != MAP_FAILED && munmap(room, needed) == 0) return work();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "npud has too little memory for ", what, " of ", FormatBytes(bytes),
      "; send less at once, or raise npud's limit on memory"));
}

absl::Status CheckPlainBytes(size_t bytes) {
  if (bytes <= kMaxPlainBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("apart from its files and inline data, a request may have ",
                   FormatBytes(kMaxPlainBytes), "; split it"));
}

// Returns how many bytes of inline data the message has.
size_t TakeUploads(google::protobuf::Message& message, Uploads& uploads) {
  if (auto* spec = dynamic_cast<v1::KernelSpec*>(&message))
    uploads = Uploads(*spec);
  auto* submission = dynamic_cast<v1::Submission*>(&message);
  auto* job = submission && submission->has_job()
                  ? submission->mutable_job()
                  : dynamic_cast<v1::Job*>(&message);
  if (job == nullptr) return 0;
  uploads = Uploads(*job);
  size_t bytes = 0;
  for (const v1::Step& step : job->steps()) {
    for (const v1::Argument& argument : step.arguments())
      bytes += argument.inline_buffer().data().size();
  }
  return bytes;
}

bool MayBeLarge(const google::protobuf::Message& message) {
  const auto* type = message.GetDescriptor();
  return type == v1::KernelSpec::descriptor() ||
         type == v1::Job::descriptor() || type == v1::Submission::descriptor();
}

// An output without its blob, which may be dropped only under the lock.
struct Output {
  uint32_t step;
  uint32_t index;
  std::shared_ptr<const UniqueFd> memory;
  uint64_t size;
};

absl::Status CopyOut(const Output& output, v1::InlineOutput& copy) {
  NPUD_ASSIGN_OR_RETURN(const Mapping mapping,
                        Mapping::Create(output.memory->get(), output.size,
                                        Mapping::Access::kRead));
  copy.set_step(output.step);
  copy.set_index(output.index);
  copy.set_data(std::string(mapping.view()));
  return absl::OkStatus();
}

}  // namespace

const int kMaxRequestBytes =
    formats::kMaxDesignBytes + formats::kMaxInstructionBytes + (1 << 20);

size_t MaxBytesInFlight() {
  rlimit limit = {};
  getrlimit(RLIMIT_AS, &limit);
  return std::min<size_t>(sysconf(_SC_PHYS_PAGES) * getpagesize(),
                          limit.rlim_cur) /
         2;
}

absl::Status TooManyBytesInFlight(const Quota& quota) {
  return absl::ResourceExhaustedError(
      absl::StrCat("this user's requests that npud has yet to read may take ",
                   FormatBytes(quota.limit()),
                   " of its memory; send fewer large ones at once"));
}

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message,
                   Uploads& uploads) {
  const size_t size = bytes.Length();

  if (!MayBeLarge(message)) NPUD_RETURN_IF_ERROR(CheckPlainBytes(size));
  // The message, and an artifact's parsed form.
  return WithMemory(size, 2, "a request", [&] {
    if (!bytes.Valid() ||
        !grpc::SerializationTraits<google::protobuf::Message>::Deserialize(
             &bytes, &message)
             .ok()) {
      return absl::InvalidArgumentError("the request is no " +
                                        message.GetTypeName() +
                                        "; use npud's .proto files");
    }
    bytes.Clear();
    const size_t inline_bytes = TakeUploads(message, uploads);
    return CheckPlainBytes(
        size <= kMaxPlainBytes ? size : message.ByteSizeLong() - inline_bytes);
  });
}

void Encode(EventLoop& loop, const Outgoing& outgoing,
            std::function<void(const absl::StatusOr<grpc::ByteBuffer>&)> then) {
  size_t size = outgoing.message->ByteSizeLong();
  std::vector<Output> outputs;
  for (const auto& [step, index, blob] : outgoing.outputs) {
    outputs.push_back({step, index, blob->fd(), blob->size()});
    size += blob->size();
  }
  const auto bytes = std::make_shared<absl::StatusOr<grpc::ByteBuffer>>();
  loop.Offload(
      size,
      [=, message = outgoing.message, result = outgoing.result] {
        const absl::Status status = WithMemory(size, 2, "an answer", [&] {
          for (const Output& output : outputs)
            NPUD_RETURN_IF_ERROR(CopyOut(output, *result->add_outputs()));
          bool owned = false;
          grpc::SerializationTraits<google::protobuf::Message>::Serialize(
              *message, &bytes->emplace(), &owned);
          return absl::OkStatus();
        });
        // Here, where freeing them holds nobody up.
        if (!outputs.empty())
          result->mutable_outputs()->DeleteSubrange(0, result->outputs_size());
        if (status.ok()) return;
        // Any other code would say that it did not run.
        *bytes = result == nullptr
                     ? status
                     : absl::AbortedError(absl::StrCat(
                           "the job ran, but its outputs are lost: ",
                           status.message()));
      },
      [bytes, then = std::move(then)] { then(*bytes); });
}

}  // namespace npud::daemon
