#include "daemon/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "common/base/status_macros.h"
#include "common/os/background.h"
#include "common/os/errors.h"
#include "common/rpc/channel.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/methods.h"

namespace npud::daemon {
namespace {

class RpcServerImpl : public RpcServer {
 public:
  RpcServerImpl(EventLoop& loop, const std::optional<Parts>& parts)
      : parts_(parts),
        calls_{.loop = loop,
               .connections = parts ? &parts->connections : nullptr} {}

  absl::Status Start() {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.RegisterService(&calls_.npud);
    builder.RegisterService(&calls_.admin);
    builder.RegisterService(&calls_.health);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(MaxBytesInFlight()));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024);
    calls_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::UnknownError("cannot start gRPC");
    ServeMethods(calls_, parts_ ? &*parts_ : nullptr);
    // One thread, since several would wake each other for every event.
    poller_ = std::thread([this] { Poll(); });
    // So that there are background threads even when no more can be had.
    for (const size_t bytes : {size_t{0}, SIZE_MAX})
      RunInBackground([] {}, bytes);
    return absl::OkStatus();
  }

  absl::Status CheckPeerNames() override {
    std::array<int, 2> ends;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                   ends.data()) != 0)
      return ErrnoError(errno, "cannot try gRPC out");
    calls_.loop.Call([&] { Serve(UniqueFd(ends[0]), {geteuid(), getpid()}); });
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() +
                         std::chrono::seconds(30));
    grpc::health::v1::HealthCheckResponse response;
    // Only a call that has found its connection's session is answered.
    const grpc::Status status =
        grpc::health::v1::Health::NewStub(CreateGrpcChannel(UniqueFd(ends[1])))
            ->Check(&context, {}, &response);
    if (status.ok()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "with gRPC " + grpc::Version() +
        ", npud cannot tell who makes a call (" + status.error_message() +
        "); build it with the system's gRPC");
  }

  void Serve(UniqueFd connection, const Peer& peer) override {
    absl::StatusOr<UniqueFd> fd = std::move(connection);
    if (parts_) fd = parts_->connections.Add(*std::move(fd), peer);
    if (!fd.ok())
      return spdlog::debug("{}", std::string(fd.status().message()));
    grpc::AddInsecureChannelFromFd(server_.get(), fd->Release());
  }

  void Open() override {
    calls_.open = true;
    RunPostponed();
  }

  void Refuse(const absl::Status& error) override {
    calls_.refusal = error;
    RunPostponed();
  }

  void Shutdown() override {
    calls_.loop.Call([this] { calls_.postponed.clear(); });
    // Streams never end by themselves, so this is how long answers get to
    // leave.
    const auto grace = std::chrono::milliseconds(200);
    server_->Shutdown(std::chrono::system_clock::now() + grace);
    calls_.loop.Call([this] { calls_.closed = true; });
    calls_.queue->Shutdown();
    poller_.join();
    AwaitBackground();
  }

 private:
  void RunPostponed() {
    for (const auto& work : std::exchange(calls_.postponed, {})) work();
  }

  void Poll() {
    void* tag = nullptr;
    bool ok = false;
    while (calls_.queue->Next(&tag, &ok))
      calls_.loop.Call(
          [&] { (*std::unique_ptr<Tag>(static_cast<Tag*>(tag)))(ok); });
  }

  const std::optional<Parts> parts_;
  CallEnvironment calls_;
  std::unique_ptr<grpc::Server> server_;
  std::thread poller_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    EventLoop& loop, const Parts& parts) {
  auto server = std::make_unique<RpcServerImpl>(loop, parts);
  NPUD_RETURN_IF_ERROR(server->Start());
  return server;
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::StartRefusing(
    EventLoop& loop, const absl::Status& error) {
  auto server = std::make_unique<RpcServerImpl>(loop, std::nullopt);
  server->Refuse(error);
  NPUD_RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace npud::daemon
