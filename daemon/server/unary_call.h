#ifndef NPUD_DAEMON_SERVER_UNARY_CALL_H_
#define NPUD_DAEMON_SERVER_UNARY_CALL_H_

#include <grpcpp/support/async_unary_call.h>

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "daemon/jobs/artifact.h"
#include "daemon/server/call.h"

namespace npud {

// One call of a method that has one request and one response. Its handler runs
// only if the connection has a session; otherwise the call is told why not.
template <typename Request, typename Response,
          typename Service = v1::Npud::AsyncService>
class UnaryCall : public Call {
 public:
  struct Method {
    void (Service::*request)(grpc::ServerContext*, Request*,
                             grpc::ServerAsyncResponseWriter<Response>*,
                             grpc::CompletionQueue*,
                             grpc::ServerCompletionQueue*, void*);
    // Runs under the lock, and must see to it that Reply is called once.
    std::function<void(const std::shared_ptr<UnaryCall>&, Session&)> handle;
    // Whether the call waits while npud first opens the device.
    bool needs_device = true;
  };

  UnaryCall(CallEnvironment& environment, Service& service, Method method)
      : Call(environment), service_(service), method_(std::move(method)) {}

  // Serves `method` until the queue closes. Needs the lock.
  static void Serve(CallEnvironment& environment, Service& service,
                    const Method& method) {
    const auto call = std::make_shared<UnaryCall>(environment, service, method);
    call->Await([&](void* tag) {
      auto* queue = environment.queue.get();
      std::invoke(method.request, service, &call->context_, &call->request_,
                  &call->writer_, queue, queue, tag);
    });
  }

  const Request& request() const { return request_; }
  const Uploads& uploads() const { return uploads_; }
  const std::string& token() const { return connection_->token; }

  void Reply(const absl::StatusOr<Response>& response) {
    if (environment_.closed) return;
    void* tag = Then([](bool) {});
    if (response.ok()) return writer_.Finish(*response, grpc::Status::OK, tag);
    writer_.FinishWithError(ToGrpc(response.status()), tag);
  }

  // Reply, for later. It does not keep a cancelled call, which would hold up
  // the server's shutdown.
  auto Replier() {
    return [weak = weak_from_this()](const absl::StatusOr<Response>& response) {
      if (const auto self = weak.lock())
        static_cast<UnaryCall&>(*self).Reply(response);
    };
  }

  // Runs `undo` if the client gives the call up.
  void OnCancel(std::function<void(Session&)> undo) { undo_ = std::move(undo); }

  // Drops `token`, under the lock, when the call ends.
  void KeepUntilEnd(std::shared_ptr<void> token) { kept_ = std::move(token); }

 private:
  void OnStart() override {
    if constexpr (std::is_constructible_v<Uploads, Request&>) {
      uploads_ = TakeUploads(request_);
    }
    const auto self = std::static_pointer_cast<UnaryCall>(shared_from_this());
    const auto handle = [this, self] {
      if (cancelled_ || session() == nullptr) {
        Reply(WhyNoSession());
      } else {
        method_.handle(self, *session());
      }
      // Stored artifacts may be dropped only under the lock.
      uploads_ = {};
      request_.Clear();
    };
    environment_.loop.Call([&] {
      Identify();
      method_.needs_device ? environment_.WhenOpen(handle) : handle();
      Serve(environment_, service_, method_);
    });
  }

  void OnEnd() override {
    kept_ = nullptr;
    if (cancelled_ && undo_ && session() != nullptr) undo_(*session());
  }

  Service& service_;
  const Method method_;
  Request request_;
  Uploads uploads_;
  grpc::ServerAsyncResponseWriter<Response> writer_{&context_};
  std::function<void(Session&)> undo_;
  std::shared_ptr<void> kept_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_UNARY_CALL_H_
