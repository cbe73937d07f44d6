#include "common/version/exchange.h"
#include "daemon/server/methods.h"
#include "daemon/server/submit_call.h"
#include "daemon/server/unary_call.h"

namespace npud {

void ServeJobMethods(CallEnvironment& calls, const RpcServer::Parts& parts) {
  using Service = v1::Npud::AsyncService;
  Service& service = calls.service;
  SubmitCall::Serve(calls);
  UnaryCall<v1::HelloRequest, v1::HelloResponse>::Serve(
      calls, service,
      {&Service::RequestHello, [&parts](const auto& call, Session& session) {
         absl::Status status =
             CheckVersions(call->request().version(), OwnVersion());
         if (status.ok()) status = session.Hello(call->request());
         if (!status.ok()) return call->Reply(status);
         v1::HelloResponse response;
         *response.mutable_device() = parts.reporter.DescribeDevice();
         *response.mutable_version() = OwnVersion();
         response.set_buffer_token(call->token());
         call->Reply(response);
       }});
  UnaryCall<v1::KernelSpec, v1::LoadKernelResponse>::Serve(
      calls, service,
      {&Service::RequestLoadKernel, [](const auto& call, Session& session) {
         call->Reply(session.LoadKernel(call->request(), call->uploads()));
       }});
  UnaryCall<v1::Job, v1::JobResult>::Serve(
      calls, service,
      {&Service::RequestRun, [](const auto& call, Session& session) {
         const auto done = [weak = std::weak_ptr(call), &session](
                               const absl::StatusOr<v1::JobResult>& result) {
           const auto alive = weak.lock();
           if (alive == nullptr) return;
           if (result.ok()) alive->KeepUntilEnd(session.ChargeOutputs(*result));
           alive->Reply(result);
         };
         const auto id = session.Submit(call->request(), call->uploads(), done);
         if (!id.ok()) return call->Reply(id.status());
         call->OnCancel([id = *id](Session& s) { s.Cancel(id); });
       }});
  UnaryCall<v1::EvictRequest, v1::EvictResponse>::Serve(
      calls, service,
      {&Service::RequestEvict, [](const auto& call, Session& session) {
         session.Evict(call->request().kernel(),
                       [reply = call->Replier()](auto evicted) {
                         if (!evicted.ok()) return reply(evicted.status());
                         v1::EvictResponse response;
                         response.set_evicted(*evicted);
                         reply(response);
                       });
       }});
  UnaryCall<v1::ReleaseRequest, v1::ReleaseResponse>::Serve(
      calls, service,
      {&Service::RequestRelease, [](const auto& call, Session& session) {
         session.Release(call->request());
         call->Reply(v1::ReleaseResponse());
       }});
}

}  // namespace npud
