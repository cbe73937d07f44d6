#include "daemon/gate/gate_service.h"

#include <spdlog/spdlog.h>
#include <sys/epoll.h>

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"
#include "common/base/labels.h"
#include "common/base/status_macros.h"
#include "common/os/container.h"

namespace npud::daemon {
namespace {

using gate::Reply;
using gate::Request;

// Leaves a process room to report, however much it waits for.
constexpr size_t kMaxConnections =
    GatedContexts::kMaxWaiting + Reservations::kMaxPerProcess + 32;
// For a process whose user is at the limit.
constexpr size_t kFewConnections = 2;

// Gives the request its container's command and name, where it has none.
Request AsSentBy(const Peer& peer, const GateConnection& connection,
                 Request untrusted) {
  if (untrusted.type == Request::Type::kUsage) return untrusted;
  gate::SetText(untrusted.command,
                CommandOf(peer.user(), gate::GetText(untrusted.command)));
  if (peer.user().in_known_container() && connection.terms()) {
    gate::SetText(untrusted.label,
                  NestLabel(gate::GetText(connection.terms()->host),
                            gate::GetText(untrusted.label), gate::kLabelBytes));
  }
  return untrusted;
}

}  // namespace

GateService::GateService(EventLoop& loop, Arbiter& arbiter, EventLog& events,
                         PowerSwitch& power, Generation generation,
                         const GateOptions& options)
    : generation_(generation),
      user_connections_(options.user_connections),
      environment_{
          .loop = loop,
          .arbiter = arbiter,
          .journal = {loop, options.socket, [this] { return ListGrants(); }},
          .reports = {loop, arbiter, events},
          .scopes = {loop, arbiter, options.user_connections},
          .power = power},
      reservations_(environment_) {
  Restore();
}

void GateService::Restore() {
  int restored = 0;
  for (Grant& grant : environment_.journal.Load()) {
    const Peer peer = {.uid = grant.uid,
                       .pid = grant.process.pid,
                       .container = Locate(grant.process.pid).container};
    auto identity = ReopenProcess(grant.process, grant.start_time);
    const absl::StatusOr<Process*> process =
        identity.ok() ? Follow(*std::move(identity), peer) : identity.status();
    restored += process.ok() ? 1 : 0;
    if (grant.is_reservation()) {
      if (!process.ok()) grant.process = {};
      reservations_.Restore(grant,
                            process.ok() ? peer : Peer{.uid = grant.uid});
    } else if (process.ok()) {
      auto& contexts = (*process)->contexts;
      if (!contexts)
        contexts = std::make_unique<GatedContexts>(environment_, grant.request,
                                                   grant.terms, peer);
      contexts->Restore(grant);
    }
  }
  reservations_.OnExit({});
  if (restored > 0) {
    spdlog::info("took over {} contexts and reservations from the last npud",
                 restored);
  }
}

std::vector<Grant> GateService::ListGrants() const {
  std::vector<Grant> grants;
  for (const auto& [key, process] : processes_) {
    const size_t first = grants.size();
    if (process.contexts) process.contexts->ListGrants(grants);
    for (size_t i = first; i < grants.size(); ++i) grants[i].process = key;
  }
  reservations_.ListGrants(grants);
  for (Grant& grant : grants) {
    if (const auto it = processes_.find(grant.process);
        it != processes_.end()) {
      grant.start_time = it->second.identity.start_time;
    }
  }
  return grants;
}

// Where this closes the connection without a word, a live gate asks again.
void GateService::Serve(UniqueFd connection, const Peer& peer) {
  const absl::StatusOr<Process*> found = FindProcess(connection.get(), peer);
  if (absl::IsUnimplemented(found.status())) {
    Reply reply = {.type = Reply::Type::kFailed, .exit_code = kExitNoDaemon};
    gate::SetText(reply.text, std::string(found.status().message()));
    return TurnAway(std::move(connection), reply);
  }
  if (!found.ok()) return;
  Process& process = **found;
  const bool has_room = MakeRoomFor(process);
  // A holder must be able to report, and the budget bounds how many there are.
  if (!has_room && process.connections.empty() &&
      !(process.contexts && process.contexts->HoldsSlot())) {
    Reply reply = {.type = Reply::Type::kBusy};
    gate::SetText(
        reply.text,
        absl::StrCat("this user has npud's limit of ", user_connections_,
                     " gate connections; run fewer programs at once, "
                     "or raise npud's --user-connections and `ulimit -n`"));
    TurnAway(std::move(connection), reply);
    return ForgetIfUnused(process);
  }
  process.connections.push_back(std::make_shared<GateConnection>(
      environment_.loop, std::move(connection),
      [this, &process](GateConnection& from, const Request& untrusted) {
        OnRequest(process, from, AsSentBy(process.peer, from, untrusted));
      },
      [this, &process](GateConnection& closed) { OnHangUp(process, closed); }));
  if (process.connections.size() >
      (has_room ? kMaxConnections : kFewConnections)) {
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
  NPUD_ASSIGN_OR_RETURN(PeerProcess identity, OpenPeerProcess(socket, peer));
  return Follow(std::move(identity), peer);
}

absl::StatusOr<GateService::Process*> GateService::Follow(PeerProcess identity,
                                                          const Peer& peer) {
  const ProcessKey key = identity.key;
  if (const auto it = processes_.find(key); it != processes_.end()) {
    return &it->second;
  }
  NPUD_ASSIGN_OR_RETURN(EventLoop::Handle watch,
                        environment_.loop.Watch(identity.pidfd.get(), EPOLLIN,
                                                [this, key] { OnExit(key); }));
  Process& process = processes_[key];
  process.identity = std::move(identity);
  process.peer = peer;
  process.exit_watch = std::move(watch);
  return &process;
}

// Whether its user is under the limit, if need be by forgetting processes that
// have had contexts and want none now.
bool GateService::MakeRoomFor(const Process& process) {
  uint64_t count = process.connections.size();
  std::vector<ProcessKey> idle;
  for (const auto& [key, other] : processes_) {
    if (other.peer.user() != process.peer.user() || &other == &process)
      continue;
    // Keepers have a limit of their own.
    if (other.connections.size() == 1 &&
        environment_.scopes.IsKeeper(*other.connections.front())) {
      continue;
    }
    // One without a connection still takes a descriptor.
    count += std::max<size_t>(other.connections.size(), 1);
    if (other.connections.empty() && other.contexts &&
        other.contexts->empty()) {
      idle.push_back(key);
    }
  }
  for (const ProcessKey key : idle) {
    if (count < user_connections_) break;
    if (reservations_.CountOf(key) == 0) count -= processes_.erase(key);
  }
  return count < user_connections_;
}

// Turning the newest away instead could lose the report of a freed slot.
void GateService::CloseSpareConnection(Process& process) {
  const auto spare =
      std::ranges::find_if(process.connections, [&](const auto& connection) {
        return !reservations_.DependsOn(*connection) &&
               !(process.contexts && process.contexts->DependsOn(*connection));
      });
  // The newest has said nothing yet, so there is one.
  (*spare)->Finish();
}

void GateService::OnRequest(Process& process, GateConnection& connection,
                            const Request& untrusted) {
  switch (untrusted.type) {
    case Request::Type::kHello: {
      Reply reply = {.type = Reply::Type::kGranted,
                     .id = untrusted.id,
                     .generation = static_cast<int32_t>(generation_),
                     .budget = environment_.arbiter.scheduler().budget(),
                     .traits = Reply::kScopes};
      gate::SetText(reply.text, CommandOf(process.peer.user(), ""));
      connection.Send(reply);
      return;
    }
    case Request::Type::kAcquire:
      if (!process.contexts) {
        process.contexts = std::make_unique<GatedContexts>(
            environment_, untrusted, connection.terms().value_or(gate::Terms()),
            process.peer);
      }
      return process.contexts->Acquire(connection, untrusted);
    case Request::Type::kReserve:
    case Request::Type::kExclude:
      return reservations_.Reserve(process.identity.key, process.peer,
                                   connection, untrusted);
    case Request::Type::kTurn:
      if (process.contexts)
        return process.contexts->AskForTurn(connection, untrusted);
      connection.Send({.type = Reply::Type::kFailed, .id = untrusted.id});
      return;
    case Request::Type::kPoll:
      if (process.contexts) process.contexts->Poll(connection);
      connection.Send({.type = Reply::Type::kGranted});
      return;
    case Request::Type::kRetried:
      return environment_.reports.NoteRetry(OwnerOf(untrusted, process.peer),
                                            untrusted);
    case Request::Type::kUsage:
      if (process.contexts)
        process.contexts->AddUsage(std::bit_cast<gate::Usage>(untrusted));
      return;
    case Request::Type::kWatch:
      return environment_.scopes.Watch(process.peer.user(), connection,
                                       untrusted.id);
    case Request::Type::kHere:
      reservations_.OnHere(process.identity.key, untrusted.id);
      [[fallthrough]];
    default:
      if (process.contexts) process.contexts->Report(connection, untrusted);
  }
}

void GateService::OnHangUp(Process& process, const GateConnection& connection) {
  if (process.contexts) process.contexts->OnHangUp(connection);
  reservations_.OnHangUp(connection);
  environment_.scopes.OnHangUp(connection);
  std::erase_if(process.connections,
                [&](const auto& known) { return known.get() == &connection; });
  ForgetIfUnused(process);
}

void GateService::ForgetIfUnused(const Process& process) {
  const ProcessKey key = process.identity.key;
  if (process.connections.empty() && !process.contexts &&
      reservations_.CountOf(key) == 0) {
    processes_.erase(key);
  }
}

void GateService::OnExit(ProcessKey key) {
  for (const auto& connection : processes_.at(key).connections)
    environment_.scopes.OnHangUp(*connection);
  if (auto contexts = std::move(processes_.extract(key).mapped().contexts)) {
    const auto it = ending_.insert(ending_.end(), std::move(contexts));
    if (!(*it)->OnExit([this, it] { ending_.erase(it); })) ending_.erase(it);
  }
  reservations_.OnExit(key);
}

}  // namespace npud::daemon
