#include "client/cpp/channel.h"

#include <fcntl.h>
#include <grpc/support/time.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/fork_guard.h"
#include "common/base/endpoints.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/stopping_file.h"
#include "common/os/unix_socket.h"
#include "common/rpc/channel.h"
#include "proto/npud.grpc.pb.h"

namespace npud::client {
namespace {

using Stub = v1::Npud::Stub;

constexpr char kSilence[] = "npud/silence";
// A cancelled call that takes longer to end is stuck behind a full socket.
constexpr absl::Duration kCancelTime = absl::Seconds(2);

// Returns whether all that was on `queue`, which has been shut down, has ended
// within `timeout`.
bool EmptyQueue(grpc::CompletionQueue& queue, absl::Duration timeout) {
  const gpr_timespec end = gpr_time_add(
      gpr_now(GPR_CLOCK_MONOTONIC),
      gpr_time_from_millis(absl::ToInt64Milliseconds(timeout), GPR_TIMESPAN));
  while (true) {
    void* tag = nullptr;
    bool ok = false;
    const auto next = queue.AsyncNext(&tag, &ok, end);
    if (next != grpc::CompletionQueue::GOT_EVENT) {
      return next == grpc::CompletionQueue::SHUTDOWN;
    }
  }
}

class GrpcChannel final : public Channel {
 public:
  GrpcChannel(std::string path, UniqueFd socket, UniqueFd grpc_socket,
              absl::Duration answer_timeout)
      : path_(std::move(path)),
        answer_timeout_(answer_timeout),
        socket_(std::move(socket)),
        socket_guard_(socket_.get()),
        grpc_socket_guard_(grpc_socket.get()),
        stub_(v1::Npud::NewStub(CreateGrpcChannel(std::move(grpc_socket)))) {}

  absl::StatusOr<v1::HelloResponse> Hello(
      const v1::HelloRequest& request) override {
    return Call(&Stub::AsyncHello, request, Answer::kPrompt);
  }
  absl::StatusOr<v1::LoadKernelResponse> LoadKernel(
      const v1::KernelSpec& request) override {
    return Call(&Stub::AsyncLoadKernel, request, Answer::kMayBeSlow);
  }
  absl::StatusOr<v1::EvictResponse> Evict(
      const v1::EvictRequest& request) override {
    return Call(&Stub::AsyncEvict, request, Answer::kMayBeSlow);
  }
  absl::Status Release(const v1::ReleaseRequest& request) override {
    return Call(&Stub::AsyncRelease, request, Answer::kPrompt).status();
  }
  absl::StatusOr<v1::DaemonStatus> GetStatus() override {
    return Call(&Stub::AsyncGetStatus, v1::StatusRequest(), Answer::kPrompt);
  }
  absl::StatusOr<std::unique_ptr<Stream>> Submit() override {
    if (HungUp()) return LostDaemonError(path_, "it hung up");
    return std::make_unique<GrpcStream>(*this);
  }
  bool AwaitHangUp(absl::Duration timeout) const override {
    return AwaitSocket(socket_.get(), POLLRDHUP, timeout);
  }
  void Shutdown() override { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  class GrpcStream final : public Stream {
   public:
    explicit GrpcStream(GrpcChannel& channel)
        : channel_(channel), call_(channel.stub_->Submit(&context_)) {}

    bool Write(const v1::Submission& submission) override {
      return call_->Write(submission);
    }
    bool Read(v1::Completion& completion) override {
      return call_->Read(&completion);
    }
    absl::Status Finish() override {
      // Does nothing if npud has ended the call, and unblocks it otherwise.
      context_.TryCancel();
      const grpc::Status status = call_->Finish();
      return LostDaemonError(channel_.path_, status.ok()
                                                 ? "it is stopping"
                                                 : status.error_message());
    }

   private:
    GrpcChannel& channel_;
    grpc::ClientContext context_;
    std::unique_ptr<grpc::ClientReaderWriter<v1::Submission, v1::Completion>>
        call_;
  };

  enum class Answer { kPrompt, kMayBeSlow };

  // Not a blocking call with a deadline, which gRPC overstays for as long as
  // the socket is full.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(
      std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (
          Stub::*method)(grpc::ClientContext*, const Request&,
                         grpc::CompletionQueue*),
      const Request& request, Answer answer) {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    Response response;
    grpc::Status status;
    const auto call = (*stub_.*method)(&context, request, &queue);
    call->Finish(&response, &status, &status);
    queue.Shutdown();
    const bool silent = !AwaitAnswer(queue, answer);
    if (silent) {
      context.TryCancel();
      if (!EmptyQueue(queue, kCancelTime)) Shutdown();
      while (!EmptyQueue(queue, kCancelTime)) continue;
    }
    if (status.ok()) return response;
    if (silent) return SilentDaemonError(path_, answer_timeout_);
    // gRPC reports a broken connection with codes that npud gives a meaning.
    // Only a server that is shutting down cancels one of these calls.
    if (status.error_code() == grpc::UNAVAILABLE ||
        status.error_code() == grpc::CANCELLED ||
        (HungUp() && status.error_code() != grpc::PERMISSION_DENIED)) {
      return LostDaemonError(path_, status.error_message());
    }
    if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
        status.error_message().starts_with("Received RST_STREAM")) {
      return absl::ResourceExhaustedError(
          "npud has no memory for this request now; try again, or give npud "
          "more");
    }
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()),
                        Printable(status.error_message(), 1 << 16));
  }

  // Returns false if npud is silent.
  bool AwaitAnswer(grpc::CompletionQueue& queue, Answer answer) {
    if (answer == Answer::kPrompt) return EmptyQueue(queue, answer_timeout_);
    while (!EmptyQueue(queue, absl::FromChrono(kPingInterval))) {
      if (IsSilence(Ping())) return false;
    }
    return true;
  }

  bool HungUp() const { return AwaitHangUp(absl::ZeroDuration()); }

  const std::string path_;
  const absl::Duration answer_timeout_;
  // A duplicate of gRPC's descriptor, which gRPC closes when it sees fit.
  const UniqueFd socket_;
  const CloseOnFork socket_guard_;
  const CloseOnFork grpc_socket_guard_;
  const std::unique_ptr<Stub> stub_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Channel>> Channel::Open(
    const std::string& socket, absl::Duration answer_timeout) {
  NPUD_RETURN_IF_ERROR(CheckNotForked());
  NPUD_ASSIGN_OR_RETURN(UniqueFd fd, ConnectToDaemon(socket, SOCK_STREAM));
  UniqueFd duplicate(fcntl(fd.get(), F_DUPFD_CLOEXEC, 3));
  if (!duplicate.valid()) {
    return ErrnoError(errno, "cannot create a socket");
  }
  NPUD_RETURN_IF_ERROR(CheckRoomForGrpc());
  return std::make_unique<GrpcChannel>(socket, std::move(fd),
                                       std::move(duplicate), answer_timeout);
}

bool AwaitSocket(int socket, int16_t events, absl::Duration timeout) {
  const absl::Time end = absl::Now() + timeout;
  pollfd watch = {.fd = socket, .events = events};
  while (true) {
    const timespec left = absl::ToTimespec(
        std::clamp(end - absl::Now(), absl::ZeroDuration(), absl::Hours(24)));
    const int ready = ppoll(&watch, 1, &left, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

absl::Status LostDaemonError(std::string_view socket, std::string_view cause) {
  if (cause.starts_with(kCannotStart)) {
    return absl::UnavailableError(Printable(cause));
  }
  return absl::UnavailableError(absl::StrCat("lost npud at ", Quoted(socket),
                                             " (", Printable(cause),
                                             "); check that it is running"));
}

absl::Status SilentDaemonError(std::string_view socket, absl::Duration waited) {
  absl::Status error =
      MayBeStopping(std::string(socket))
          ? absl::UnavailableError(absl::StrCat(
                kStopping, "; its log and `systemctl status npud` say whose"))
          : LostDaemonError(socket, absl::StrCat("no answer in ",
                                                 absl::FormatDuration(waited)));
  error.SetPayload(kSilence, {});
  return error;
}

bool IsSilence(const absl::Status& status) {
  return status.GetPayload(kSilence).has_value();
}

absl::Status ToStatus(const v1::Error& error) {
  const auto code = static_cast<absl::StatusCode>(error.code());
  return {code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code,
          Printable(error.message(), 1 << 16)};
}

}  // namespace npud::client
