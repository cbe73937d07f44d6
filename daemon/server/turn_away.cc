#include "daemon/server/turn_away.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/socket.h>

#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/gate/protocol.h"
#include "daemon/loop/event_loop.h"
#include "daemon/loop/listener.h"
#include "daemon/service/activation.h"
#include "daemon/service/notifier.h"

namespace npud {
namespace {

// Keeps the starts well under npud.service's StartLimitBurst=.
constexpr absl::Duration kDuration = absl::Seconds(5);
constexpr size_t kMaxGateConnections = 256;

// Ends every call, of any service, with one error.
class Refuser : public grpc::CallbackGenericService {
 public:
  explicit Refuser(const std::string& text) : error_(grpc::UNAVAILABLE, text) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext*) override {
    struct Reactor : grpc::ServerGenericBidiReactor {
      explicit Reactor(const grpc::Status& error) { Finish(error); }
      void OnDone() override { delete this; }
    };
    return new Reactor(error_);
  }

 private:
  const grpc::Status error_;
};

void Refuse(EventLoop& loop, const std::string& path, const std::string& text) {
  Refuser refuser(text);
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .RegisterCallbackGenericService(&refuser)
          .BuildAndStart();
  // A gate whose connection closes under it asks again, rather than reading.
  std::deque<UniqueFd> gates;
  std::deque<std::unique_ptr<Listener>> listeners;
  const auto serve = [&](const char* suffix, int type,
                         Listener::Handler handler) {
    auto socket = ActivatedSocket(path + suffix, type);
    if (!socket.ok()) return;
    listeners.push_back(Listener::Adopt(loop, *std::move(socket)));
    listeners.back()->Accept(std::move(handler));
  };
  EventLoop::Handle end;
  loop.Call([&] {
    serve("", SOCK_STREAM, [&](UniqueFd fd, const Peer&) {
      if (server) grpc::AddInsecureChannelFromFd(server.get(), fd.Release());
    });
    serve(kBufferSocketSuffix, SOCK_SEQPACKET, [](UniqueFd, const Peer&) {});
    serve(kGateSocketSuffix, SOCK_SEQPACKET, [&](UniqueFd fd, const Peer&) {
      gate::Reply reply = {.type = gate::Reply::Type::kFailed,
                           .exit_code = kExitNoDaemon};
      gate::SetText(reply.text, text);
      send(fd.get(), &reply, sizeof(reply), MSG_NOSIGNAL);
      if (gates.size() == kMaxGateConnections) gates.pop_front();
      gates.push_back(std::move(fd));
    });
    end = loop.After(kDuration, [&] { loop.Stop(); });
  });
  loop.Run();
  loop.Call([&] {
    end = {};
    listeners.clear();
  });
  if (server) {
    server->Shutdown(std::chrono::system_clock::now() +
                     std::chrono::milliseconds(200));
  }
}

}  // namespace

absl::Status CannotStartError(const absl::Status& cause) {
  return absl::UnavailableError(
      kCannotStart +
      Printable(absl::StrReplaceAll(cause.message(), {{"\n", "; "}}), 600));
}

void TurnClientsAway(const absl::Status& cause) {
  const std::string path = ActivatedSocketPath().value_or("");
  if (path.empty()) return;
  const std::string text(CannotStartError(cause).message());
  SetServiceStatus(text);
  if (const auto loop = EventLoop::Create(); loop.ok()) {
    Refuse(**loop, path, text);
  }
}

}  // namespace npud
