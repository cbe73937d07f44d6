#include "daemon/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "common/formats/artifact_limits.h"
#include "daemon/rpc/call.h"
#include "daemon/rpc/health_service.h"
#include "daemon/rpc/methods.h"
#include "daemon/rpc/relay.h"

namespace npud::daemon {
namespace {

// One polls at a time. The other takes over while that one parses a large
// upload, so that it does not hold up other clients.
constexpr int kThreads = 2;
constexpr int kMaxMessageBytes =
    formats::kMaxDesignBytes + formats::kMaxInstructionBytes + (1 << 20);

class RpcServerImpl : public RpcServer {
 public:
  RpcServerImpl(EventLoop& loop, const Parts& parts)
      : parts_(parts), calls_{.loop = loop, .connections = parts.connections} {}

  absl::Status Start() {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.RegisterService(&calls_.service);
    builder.RegisterService(&admin_);
    builder.RegisterService(&health_);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024);
    calls_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::UnknownError("cannot start gRPC");
    // One waiting call a thread, since a call renews itself only once handled.
    for (int i = 0; i < kThreads; ++i) {
      ServeJobMethods(calls_, parts_);
      ServeAdminMethods(calls_, admin_, parts_);
      health_.Serve(calls_);
      threads_.emplace_back([this] { Poll(); });
    }
    return absl::OkStatus();
  }

  void Serve(UniqueFd connection, const Peer& peer) override {
    auto fd = parts_.connections.Add(std::move(connection), peer);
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
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  void RunPostponed() {
    for (const auto& work : std::exchange(calls_.postponed, {})) work();
  }

  void Poll() {
    relay_.Run([this] {
      void* tag = nullptr;
      bool ok = false;
      if (!calls_.queue->Next(&tag, &ok)) return false;
      (*std::unique_ptr<Tag>(static_cast<Tag*>(tag)))(ok);
      return true;
    });
  }

  const Parts parts_;
  v1::Admin::AsyncService admin_;
  HealthService health_;
  CallEnvironment calls_;
  std::unique_ptr<grpc::Server> server_;
  Relay relay_;
  std::vector<std::thread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    EventLoop& loop, const Parts& parts) {
  auto server = std::make_unique<RpcServerImpl>(loop, parts);
  if (absl::Status status = server->Start(); !status.ok()) return status;
  return server;
}

}  // namespace npud::daemon
