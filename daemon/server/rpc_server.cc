#include "daemon/server/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "common/formats/artifact_limits.h"
#include "daemon/server/call.h"
#include "daemon/server/submit_call.h"
#include "daemon/server/unary_call.h"

namespace npud {
namespace {

using Service = v1::Npud::AsyncService;

// With two, one client's large upload does not hold up the others.
constexpr int kThreads = 2;
constexpr int kMaxMessageBytes =
    formats::kMaxDesignBytes + formats::kMaxInstructionBytes + (1 << 20);

class RpcServerImpl : public RpcServer {
 public:
  RpcServerImpl(EventLoop& loop, Connections& connections, Monitor& monitor,
                Reports reports)
      : connections_(connections),
        monitor_(monitor),
        reports_(std::move(reports)),
        calls_{.loop = loop, .connections = connections} {}

  absl::Status Start() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.RegisterService(&calls_.service);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024);
    calls_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::UnknownError("cannot start gRPC");
    SetServing(false);
    // One waiting call a thread, since a call renews itself only once handled.
    for (int i = 0; i < kThreads; ++i) {
      ServeMethods();
      threads_.emplace_back([this] { Poll(); });
    }
    return absl::OkStatus();
  }

  void Serve(UniqueFd connection, const Peer& peer) override {
    auto fd = connections_.Add(std::move(connection), peer);
    if (!fd.ok())
      return spdlog::debug("{}", std::string(fd.status().message()));
    grpc::AddInsecureChannelFromFd(server_.get(), fd->Release());
  }

  void Open() override {
    calls_.open = true;
    SetServing(true);
    for (const auto& work : std::exchange(calls_.postponed, {})) work();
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
  void Poll() {
    void* tag = nullptr;
    bool ok = false;
    while (calls_.queue->Next(&tag, &ok)) {
      (*std::unique_ptr<Tag>(static_cast<Tag*>(tag)))(ok);
    }
  }

  void SetServing(bool serving) {
    grpc::HealthCheckServiceInterface& health =
        *server_->GetHealthCheckService();
    health.SetServingStatus("", serving);
    health.SetServingStatus(v1::Npud::service_full_name(), serving);
  }

  void ServeMethods();

  Connections& connections_;
  Monitor& monitor_;
  const Reports reports_;
  CallEnvironment calls_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::thread> threads_;
};

void RpcServerImpl::ServeMethods() {
  SubmitCall::Serve(calls_);
  UnaryCall<v1::HelloRequest, v1::HelloResponse>::Serve(
      calls_,
      {&Service::RequestHello, [this](const auto& call, Session& session) {
         const absl::Status status = session.Hello(call->request());
         if (!status.ok()) return call->Reply(status);
         v1::HelloResponse response;
         *response.mutable_device() = reports_.device();
         response.set_buffer_token(call->token());
         call->Reply(response);
       }});
  UnaryCall<v1::KernelSpec, v1::LoadKernelResponse>::Serve(
      calls_,
      {&Service::RequestLoadKernel, [](const auto& call, Session& session) {
         call->Reply(session.LoadKernel(call->request(), call->uploads()));
       }});
  UnaryCall<v1::Job, v1::JobResult>::Serve(
      calls_, {&Service::RequestRun, [](const auto& call, Session& session) {
                 const auto id = session.Submit(
                     call->request(), call->uploads(), call->Replier());
                 if (!id.ok()) return call->Reply(id.status());
                 call->OnCancel([id = *id](Session& s) { s.Cancel(id); });
               }});
  UnaryCall<v1::EvictRequest, v1::EvictResponse>::Serve(
      calls_, {&Service::RequestEvict, [](const auto& call, Session& session) {
                 session.Evict(call->request().kernel(),
                               [reply = call->Replier()](auto evicted) {
                                 if (!evicted.ok())
                                   return reply(evicted.status());
                                 v1::EvictResponse response;
                                 response.set_evicted(*evicted);
                                 reply(response);
                               });
               }});
  UnaryCall<v1::ReleaseRequest, v1::ReleaseResponse>::Serve(
      calls_,
      {&Service::RequestRelease, [](const auto& call, Session& session) {
         session.Release(call->request());
         call->Reply(v1::ReleaseResponse());
       }});
  UnaryCall<v1::StatusRequest, v1::DaemonStatus>::Serve(
      calls_, {&Service::RequestGetStatus,
               [this](const auto& call, Session& session) {
                 const auto answer = [this, reply = call->Replier(),
                                      uid = session.uid()] {
                   reply(reports_.status(uid));
                 };
                 call->request().cached() ? answer() : monitor_.Recount(answer);
               },
               /*needs_device=*/false});
  UnaryCall<v1::DrainRequest, v1::DrainResponse>::Serve(
      calls_,
      {&Service::RequestDrain, [this](const auto& call, Session& session) {
         const absl::Status allowed = session.CheckAdministrator();
         if (!allowed.ok()) return call->Reply(allowed);
         monitor_.Drain([reply = call->Replier()](const absl::Status& status) {
           status.ok() ? reply(v1::DrainResponse()) : reply(status);
         });
       }});
  UnaryCall<v1::ResumeRequest, v1::ResumeResponse>::Serve(
      calls_,
      {&Service::RequestResume, [this](const auto& call, Session& session) {
         const absl::Status allowed = session.CheckAdministrator();
         if (!allowed.ok()) return call->Reply(allowed);
         monitor_.Resume();
         call->Reply(v1::ResumeResponse());
       }});
}

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    EventLoop& loop, Connections& connections, Monitor& monitor,
    Reports reports) {
  auto server = std::make_unique<RpcServerImpl>(loop, connections, monitor,
                                                std::move(reports));
  if (absl::Status status = server->Start(); !status.ok()) return status;
  return server;
}

}  // namespace npud
