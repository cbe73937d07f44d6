#include "daemon/app/refusal.h"

#include <sys/socket.h>

#include <csignal>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "common/base/endpoints.h"
#include "common/base/exit_code.h"
#include "common/base/text.h"
#include "common/loop/event_loop.h"
#include "common/loop/listener.h"
#include "daemon/app/notifier.h"
#include "daemon/gate/connection.h"
#include "daemon/rpc/rpc_server.h"
#include "daemon/rpc/sockets.h"

namespace npud::daemon {
namespace {

// Keeps the starts well under npud.service's StartLimitBurst=.
constexpr absl::Duration kDuration = absl::Seconds(5);
// A gate with less time left may not ask again.
constexpr int64_t kLastRequestMs = 500;

// A command that has begun waits for a mended npud, as for one that is away.
gate::Reply ReplyTo(const gate::Request& untrusted, const absl::Status& error) {
  const bool sick = absl::IsInternal(error);
  const bool waits = !sick && untrusted.type != gate::Request::Type::kHello &&
                     untrusted.timeout_ms > kLastRequestMs;
  gate::Reply reply = {
      .type = waits ? gate::Reply::Type::kBusy : gate::Reply::Type::kFailed,
      .exit_code = sick ? kExitSickDevice : kExitNoDaemon};
  gate::SetText(reply.text, std::string(error.message()));
  return reply;
}

void Refuse(EventLoop& loop, const std::string& path,
            const absl::Status& error) {
  std::unique_ptr<RpcServer> server;
  std::list<GateConnection> gates;
  std::vector<std::unique_ptr<Listener>> listeners;
  const auto serve = [&](const char* suffix, int type,
                         Listener::Handler handler) {
    auto socket = ActivatedSocket(path + suffix, type);
    if (!socket.ok()) return;
    listeners.push_back(Listener::Adopt(loop, *std::move(socket)));
    listeners.back()->Accept(std::move(handler));
  };
  EventLoop::Handle end;
  loop.Call([&] {
    server = RpcServer::StartRefusing(loop, error).value_or(nullptr);
    serve("", SOCK_STREAM, [&](UniqueFd fd, const Peer& peer) {
      if (server) server->Serve(std::move(fd), peer);
    });
    serve(kBufferSocketSuffix, SOCK_SEQPACKET, [](UniqueFd, const Peer&) {});
    serve(kGateSocketSuffix, SOCK_SEQPACKET, [&](UniqueFd fd, const Peer&) {
      gates.emplace_back(
          loop, std::move(fd),
          [&](auto& gate, const auto& request) {
            gate.Send(ReplyTo(request, error));
          },
          [&](auto& closed) {
            gates.remove_if([&](auto& gate) { return &gate == &closed; });
          });
    });
    end = loop.After(kDuration, [&] { loop.Stop(); });
  });
  loop.Run();
  loop.Call([&] {
    end = {};
    listeners.clear();
    gates.clear();
  });
  if (server) server->Shutdown();
}

}  // namespace

absl::Status CannotStartError(const absl::Status& cause) {
  return {
      absl::IsInternal(cause) ? absl::StatusCode::kInternal
                              : absl::StatusCode::kUnavailable,
      kCannotStart +
          Printable(absl::StrReplaceAll(cause.message(), {{"\n", "; "}}), 600)};
}

void RefuseClients(const absl::Status& cause) {
  const std::string path = ActivatedSocketPath().value_or("");
  if (path.empty()) return;
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  const absl::Status error = CannotStartError(cause);
  SetServiceStatus(std::string(error.message()));
  if (const auto loop = EventLoop::Create(); loop.ok())
    Refuse(**loop, path, error);
}

}  // namespace npud::daemon
