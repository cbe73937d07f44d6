#include "daemon/gate/gate_service.h"

#include <sys/epoll.h>

#include <algorithm>
#include <string>
#include <utility>

#include "common/base/exit_code.h"
#include "common/base/status_macros.h"

namespace npud {
namespace {

using gate::Connection;
using gate::Reply;
using gate::Request;

// Leaves a process room to report, however much it waits for.
constexpr size_t kMaxConnections =
    gate::GatedContexts::kMaxWaiting + gate::Reservations::kMaxPerProcess + 32;

}  // namespace

GateService::GateService(EventLoop& loop, Arbiter& arbiter,
                         Generation generation)
    : loop_(loop),
      arbiter_(arbiter),
      generation_(generation),
      reservations_(loop, arbiter) {}

// Where this closes the connection without a word, a live gate asks again.
void GateService::Serve(UniqueFd connection, Peer peer) {
  const absl::StatusOr<Process*> found = FindProcess(connection.get(), peer);
  if (absl::IsUnimplemented(found.status())) {
    Reply reply = {.type = Reply::Type::kFailed, .exit_code = kExitNoDaemon};
    gate::SetText(reply.text, std::string(found.status().message()));
    gate::SendReply(connection.get(), reply);
  }
  if (!found.ok()) return;
  Process& process = **found;
  auto created = Connection::Create(
      loop_, std::move(connection),
      [this, &process](Connection& from, const Request& untrusted) {
        OnRequest(process, from, untrusted);
      },
      [this, &process](Connection& closed) { OnHangUp(process, closed); });
  if (!created.ok()) return ForgetIfUnused(process);
  process.connections.push_back(*std::move(created));
  if (process.connections.size() > kMaxConnections) {
    CloseSpareConnection(process);
  }
}

absl::StatusOr<GateService::Process*> GateService::FindProcess(
    int socket, const Peer& peer) {
  // This takes no descriptor, so a shortage of them never loses a report.
  if (const auto it = processes_.lower_bound({.pid = peer.pid});
      peer.pid != 0 && it != processes_.end() && it->first.pid == peer.pid) {
    if (it->second.identity.HasExited()) {
      OnExit(it->first);
    } else if (it->second.peer.uid == peer.uid) {
      return &it->second;
    }
  }
  NPUD_ASSIGN_OR_RETURN(gate::PeerProcess identity,
                        gate::OpenPeerProcess(socket, peer));
  const gate::ProcessKey key = identity.key;
  if (const auto it = processes_.find(key); it != processes_.end()) {
    return &it->second;
  }
  NPUD_ASSIGN_OR_RETURN(
      EventLoop::Handle watch,
      loop_.Watch(identity.pidfd.get(), EPOLLIN, [this, key] { OnExit(key); }));
  Process& process = processes_[key];
  process.identity = std::move(identity);
  process.peer = peer;
  process.exit_watch = std::move(watch);
  return &process;
}

// Turning the newest away instead could lose the report of a freed slot.
void GateService::CloseSpareConnection(Process& process) {
  const auto spare = std::ranges::find_if(
      process.connections, [&](const std::shared_ptr<Connection>& connection) {
        return !reservations_.DependsOn(*connection) &&
               !(process.contexts && process.contexts->DependsOn(*connection));
      });
  // The newest has said nothing yet, so there is one.
  (*spare)->Finish();
}

void GateService::OnRequest(Process& process, Connection& connection,
                            const Request& untrusted) {
  switch (untrusted.type) {
    case Request::Type::kHello:
      connection.Send({.type = Reply::Type::kGranted,
                       .id = untrusted.id,
                       .generation = static_cast<int32_t>(generation_),
                       .budget = arbiter_.scheduler().budget()});
      return;
    case Request::Type::kAcquire:
      if (!process.contexts) {
        process.contexts.emplace(loop_, arbiter_, untrusted, process.peer);
      }
      return process.contexts->Acquire(connection, untrusted);
    case Request::Type::kReserve:
    case Request::Type::kExclude:
      return reservations_.Reserve(process.identity.key, process.peer,
                                   connection, untrusted);
    default:
      if (process.contexts) process.contexts->Report(connection, untrusted);
  }
}

void GateService::OnHangUp(Process& process, const Connection& connection) {
  if (process.contexts) process.contexts->OnHangUp(connection);
  reservations_.OnHangUp(connection);
  std::erase_if(process.connections,
                [&](const auto& known) { return known.get() == &connection; });
  ForgetIfUnused(process);
}

void GateService::ForgetIfUnused(const Process& process) {
  const gate::ProcessKey key = process.identity.key;
  if (process.connections.empty() && !process.contexts &&
      reservations_.CountOf(key) == 0) {
    processes_.erase(key);
  }
}

void GateService::OnExit(gate::ProcessKey key) {
  processes_.erase(key);
  reservations_.OnExit(key);
}

}  // namespace npud
