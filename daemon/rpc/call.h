// What every call on gRPC's asynchronous API needs. That API is used because it
// needs no thread for a waiting job, and no polling while npud is idle. All of
// this runs under the loop's lock.

#ifndef NPUD_DAEMON_RPC_CALL_H_
#define NPUD_DAEMON_RPC_CALL_H_

#include <grpcpp/grpcpp.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/rpc/connections.h"
#include "daemon/rpc/messages.h"
#include "proto/admin.grpc.pb.h"
#include "proto/health.grpc.pb.h"
#include "proto/npud.grpc.pb.h"

namespace npud::daemon {

// What a completion queue's tag points to. It is called once, and then deleted.
using Tag = std::function<void(bool ok)>;

// Lets a generated service's calls arrive as bytes, for messages.h.
template <typename Generated>
class RawService : public Generated::AsyncService {
 public:
  using grpc::Service::RequestAsyncBidiStreaming;
  using grpc::Service::RequestAsyncServerStreaming;
  using grpc::Service::RequestAsyncUnary;

  // What those three call a method.
  static int IndexOf(const std::string& method) {
    return google::protobuf::DescriptorPool::generated_pool()
        ->FindServiceByName(Generated::service_full_name())
        ->FindMethodByName(method)
        ->index();
  }
};

// What calls share.
struct CallEnvironment {
  // Runs `work` now, or if the device is still opening, once it is open.
  void WhenOpen(std::function<void()> work);

  EventLoop& loop;
  // Null for a server that only refuses.
  const Connections* connections = nullptr;
  RawService<v1::Npud> npud;
  RawService<v1::Admin> admin;
  RawService<grpc::health::v1::Health> health;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;

  bool open = false;
  // Set if the device will never open. No call has a session then.
  absl::Status refusal;
  std::vector<std::function<void()>> postponed;
  // No operation may start on the queue any more.
  bool closed = false;
};

// A call lives as long as a tag points to it: until it has ended.
class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(CallEnvironment& environment) : environment_(environment) {}
  virtual ~Call() = default;

  // Null if the connection has ended.
  Session* session() const;

 protected:
  // A tag that keeps the call alive and then runs `work`.
  void* Then(Tag work);

  // Asks for the next call of a method: `request` gets the tag to pass to gRPC.
  // OnStart and OnEnd follow, in either order.
  void Await(absl::FunctionRef<void(void*)> request);
  virtual void OnStart() = 0;
  virtual void OnEnd() = 0;

  // As in messages.h. A call without a session may bring nothing large.
  template <typename Message>
  void Receive(grpc::ByteBuffer& bytes,
               std::function<void(Received<Message>&)> then) {
    Quota none(0);
    Decode(environment_.loop,
           session() ? session()->quotas().unread_bytes : none, bytes,
           std::move(then));
  }

  absl::Status WhyNoSession() const;
  static grpc::Status ToGrpc(const absl::Status& status);

  CallEnvironment& environment_;
  grpc::ServerContext context_;
  std::shared_ptr<Connections::Connection> connection_;
  bool ended_ = false;
};

// One call of a method that has one request and one response.
class UnaryCall : public Call {
 public:
  using Call::Call;

  // Serves a method until the queue closes. `handle` gets the call, its session
  // and a Received<Request>, and must see to it that Reply is called once. A
  // call without a session is told why instead. With `needs_device`, it first
  // waits while npud opens the device.
  template <typename Request, typename Service, typename Handler>
  static void Serve(CallEnvironment& environment, Service& service,
                    const char* method, bool needs_device, Handler handle) {
    const int index = Service::IndexOf(method);
    const auto await = [&service, index](UnaryCall& call, void* tag) {
      auto* queue = call.environment_.queue.get();
      service.RequestAsyncUnary(index, &call.context_, &call.request_,
                                &call.writer_, queue, queue, tag);
    };
    const auto start = [handle](UnaryCall& call) {
      call.Receive<Request>(
          call.request_,
          [handle, &call, self = call.shared_from_this()](auto& request) {
            if (call.ended_ || call.session() == nullptr)
              return call.Reply(call.WhyNoSession());
            if (!request.status.ok()) return call.Reply(request.status);
            handle(call, *call.session(), request);
          });
    };
    Listen(environment,
           std::make_shared<const Method>(Method{await, start, needs_device}));
  }

  void Reply(const absl::Status& error);
  void Reply(const Outgoing& response);
  template <typename Response>
  void Reply(absl::StatusOr<Response> response) {
    if (!response.ok()) return Reply(response.status());
    Reply(Outgoing{std::make_shared<Response>(*std::move(response))});
  }

  // Reply, for later. It does not keep a cancelled call, which would hold up
  // the server's shutdown.
  auto Replier() {
    return [weak = weak_from_this()](auto&& response) {
      if (const auto self = weak.lock())
        static_cast<UnaryCall&>(*self).Reply(
            std::forward<decltype(response)>(response));
    };
  }

  // Runs `undo` if the client gives the call up.
  void OnCancel(std::function<void(Session&)> undo) { undo_ = std::move(undo); }
  void KeepUntilEnd(std::shared_ptr<void> token) { kept_ = std::move(token); }
  const std::string& buffer_token() const { return connection_->token; }

 private:
  struct Method {
    std::function<void(UnaryCall&, void* tag)> await;
    std::function<void(UnaryCall&)> start;
    bool needs_device;
  };

  static void Listen(CallEnvironment& environment,
                     std::shared_ptr<const Method> method);
  void OnStart() override;
  void OnEnd() override;

  std::shared_ptr<const Method> method_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  std::function<void(Session&)> undo_;
  std::shared_ptr<void> kept_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_CALL_H_
