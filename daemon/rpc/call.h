// What every call on gRPC's asynchronous API needs. That API is used because it
// needs no thread for a waiting job, and no polling while npud is idle.

#ifndef NPUD_DAEMON_RPC_CALL_H_
#define NPUD_DAEMON_RPC_CALL_H_

#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/base/text.h"
#include "daemon/session/artifact.h"
#include "common/loop/event_loop.h"
#include "daemon/rpc/connections.h"
#include "daemon/rpc/relay.h"
#include "proto/npud.grpc.pb.h"

namespace npud::daemon {

// What a completion queue's tag points to. It is called without the loop's
// lock, and then deleted.
using Tag = std::function<void(bool ok)>;

// What calls share. The loop's lock guards the last four.
struct CallEnvironment {
  EventLoop& loop;
  const Connections& connections;
  v1::Npud::AsyncService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;

  // Runs `work` now, or if the device is still opening, once it is open.
  void WhenOpen(std::function<void()> work) {
    if (open || !refusal.ok()) return work();
    postponed.push_back(std::move(work));
  }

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

 protected:
  // A tag that keeps the call alive and then runs `work`.
  void* Then(Tag work) {
    return new Tag([self = shared_from_this(),
                    work = std::move(work)](bool ok) { work(ok); });
  }

  // Asks for the next call of a method: `request` gets the tag to pass to gRPC.
  // Needs the lock. OnStart and OnEnd follow, in either order.
  void Await(absl::FunctionRef<void(void*)> request) {
    if (environment_.closed) return;
    void* ended = Then([this](bool) {
      environment_.loop.Call([this] {
        cancelled_ = context_.IsCancelled();
        OnEnd();
      });
    });
    context_.AsyncNotifyWhenDone(ended);
    request(Then([this, ended](bool ok) {
      // gRPC never delivers `ended` for a call that did not start.
      if (!ok) return delete static_cast<Tag*>(ended);
      OnStart();
    }));
  }

  // Hashes and parses a request's artifacts. Call it without the lock.
  template <typename Request>
  static Uploads TakeUploads(Request& request) {
    constexpr size_t kSlowBytes = 64 << 10;
    if (request.ByteSizeLong() > kSlowBytes) Relay::HandOver();
    return Uploads(request);
  }

  // Called without the lock.
  virtual void OnStart() = 0;
  // Called with it.
  virtual void OnEnd() = 0;

  // The rest needs the lock.
  void Identify() {
    connection_ = environment_.connections.FindByPeer(context_.peer());
  }
  // Null if the connection has ended.
  Session* session() const {
    return connection_ && environment_.refusal.ok() ? connection_->session.get()
                                                    : nullptr;
  }

  absl::Status WhyNoSession() const {
    if (!environment_.refusal.ok()) return environment_.refusal;
    return connection_ ? connection_->verdict
                       : Connections::Connection().verdict;
  }

  static grpc::Status ToGrpc(const absl::Status& status) {
    return {static_cast<grpc::StatusCode>(status.code()),
            Printable(std::string(status.message()), 2048)};
  }

  CallEnvironment& environment_;
  grpc::ServerContext context_;
  std::shared_ptr<Connections::Connection> connection_;
  bool cancelled_ = false;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_CALL_H_
