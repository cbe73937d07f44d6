#include "daemon/server/health_service.h"

#include <memory>

#include "daemon/server/unary_call.h"

namespace npud {
namespace {

// In the order in which they are added.
enum MethodIndex { kCheck, kWatch };
enum ServingStatus { kServing = 1, kNotServing = 2, kServiceUnknown = 3 };

ServingStatus StatusOf(const HealthService::Request& untrusted,
                       const CallEnvironment& calls) {
  if (!untrusted.value().empty() &&
      untrusted.value() != v1::Npud::service_full_name()) {
    return kServiceUnknown;
  }
  return calls.open ? kServing : kNotServing;
}

}  // namespace

// Sends the status and each change of it, until the client leaves.
class HealthService::WatchCall : public Call {
 public:
  WatchCall(CallEnvironment& environment, HealthService& service)
      : Call(environment), service_(service) {}

  static void Serve(CallEnvironment& environment, HealthService& service) {
    const auto call = std::make_shared<WatchCall>(environment, service);
    call->Await([&](void* tag) {
      auto* queue = environment.queue.get();
      service.RequestAsyncServerStreaming(kWatch, &call->context_,
                                          &call->request_, &call->writer_,
                                          queue, queue, tag);
    });
  }

 private:
  void OnStart() override {
    environment_.loop.Call([this] {
      Report();
      environment_.WhenOpen([this, self = shared_from_this()] { Report(); });
      Serve(environment_, service_);
    });
  }

  void OnEnd() override { ended_ = true; }

  void Report() {
    const ServingStatus status = StatusOf(request_, environment_);
    if (ended_ || writing_ || environment_.closed || status == sent_.value()) {
      return;
    }
    sent_.set_value(status);
    writing_ = true;
    writer_.Write(sent_, Then([this](bool) {
                    environment_.loop.Call([this] {
                      writing_ = false;
                      Report();
                    });
                  }));
  }

  HealthService& service_;
  Request request_;
  Response sent_;
  grpc::ServerAsyncWriter<Response> writer_{&context_};
  bool writing_ = false;
  bool ended_ = false;
};

// As generated code does it. A method with no handler is asynchronous.
HealthService::HealthService() {
  using Method = grpc::internal::RpcServiceMethod;
  AddMethod(
      new Method("/grpc.health.v1.Health/Check", Method::NORMAL_RPC, nullptr));
  AddMethod(new Method("/grpc.health.v1.Health/Watch", Method::SERVER_STREAMING,
                       nullptr));
  MarkMethodAsync(kCheck);
  MarkMethodAsync(kWatch);
}

void HealthService::RequestCheck(
    grpc::ServerContext* context, Request* request,
    grpc::ServerAsyncResponseWriter<Response>* writer,
    grpc::CompletionQueue* call_queue, grpc::ServerCompletionQueue* queue,
    void* tag) {
  RequestAsyncUnary(kCheck, context, request, writer, call_queue, queue, tag);
}

void HealthService::Serve(CallEnvironment& calls) {
  WatchCall::Serve(calls, *this);
  UnaryCall<Request, Response, HealthService>::Serve(
      calls, *this,
      {&HealthService::RequestCheck,
       [&calls](const auto& call, Session&) {
         const ServingStatus status = StatusOf(call->request(), calls);
         if (status == kServiceUnknown) {
           return call->Reply(absl::NotFoundError(
               "no such service; ask about npud.v1.Npud, or name none"));
         }
         Response response;
         response.set_value(status);
         call->Reply(response);
       },
       /*needs_device=*/false});
}

}  // namespace npud
