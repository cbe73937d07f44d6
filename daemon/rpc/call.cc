#include "daemon/rpc/call.h"

#include "common/base/text.h"

namespace npud::daemon {

void CallEnvironment::WhenOpen(std::function<void()> work) {
  if (open || !refusal.ok()) return work();
  postponed.push_back(std::move(work));
}

Session* Call::session() const {
  return connection_ && environment_.refusal.ok() ? connection_->session.get()
                                                  : nullptr;
}

void* Call::Then(Tag work) {
  return new Tag([self = shared_from_this(), work = std::move(work)](bool ok) {
    work(ok);
  });
}

void Call::Await(absl::FunctionRef<void(void*)> request) {
  if (environment_.closed) return;
  void* ended = Then([this](bool) {
    ended_ = true;
    OnEnd();
  });
  context_.AsyncNotifyWhenDone(ended);
  request(Then([this, ended](bool ok) {
    // gRPC never delivers `ended` for a call that did not start.
    if (!ok) return delete static_cast<Tag*>(ended);
    if (environment_.connections != nullptr)
      connection_ = environment_.connections->FindByPeer(context_.peer());
    OnStart();
  }));
}

absl::Status Call::WhyNoSession() const {
  if (!environment_.refusal.ok()) return environment_.refusal;
  return connection_ ? connection_->refusal : Connections::Connection().refusal;
}

grpc::Status Call::ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(std::string(status.message()), 2048)};
}

void UnaryCall::Listen(CallEnvironment& environment,
                       std::shared_ptr<const Method> method) {
  const auto call = std::make_shared<UnaryCall>(environment);
  call->method_ = std::move(method);
  call->Await([&](void* tag) { call->method_->await(*call, tag); });
}

void UnaryCall::OnStart() {
  const auto start = [this, self = shared_from_this()] {
    method_->start(*this);
  };
  method_->needs_device ? environment_.WhenOpen(start) : start();
  Listen(environment_, method_);
}

void UnaryCall::OnEnd() {
  kept_ = nullptr;
  if (context_.IsCancelled() && undo_ && session() != nullptr)
    undo_(*session());
}

void UnaryCall::Reply(const absl::Status& error) {
  if (!environment_.closed)
    writer_.FinishWithError(ToGrpc(error), Then([](bool) {}));
}

void UnaryCall::Reply(const Outgoing& response) {
  Encode(environment_.loop, response,
         [this, self = shared_from_this(),
          outputs = response.outputs](const auto& bytes) {
           if (!bytes.ok()) return Reply(bytes.status());
           // The outputs stay charged until they are sent, or a client that
           // does not read could fill the memory.
           if (!environment_.closed)
             writer_.Finish(*bytes, grpc::Status::OK, Then([outputs](bool) {}));
         });
}

}  // namespace npud::daemon
