#include "daemon/gate/gated_contexts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace npud::gate {

bool GatedContexts::Context::EndsWith(const Connection& connection) const {
  return (state == State::kQueued || state == State::kLeaving) &&
         RepliesTo(connection);
}

GatedContexts::GatedContexts(Environment& environment, const Request& untrusted,
                             const Peer& peer)
    : environment_(environment),
      first_(untrusted),
      tenant_(TenantOf(environment.arbiter, untrusted, peer)),
      holder_(environment.arbiter, OwnerOf(untrusted, peer),
              [this](const core::Command& command) { OnCommand(command); }) {}

void GatedContexts::Acquire(Connection& connection, const Request& untrusted) {
  if (const auto it = contexts_.find(untrusted.id); it != contexts_.end()) {
    Context& context = it->second;
    if (context.RepliesTo(connection)) return;
    // The program closed the connection that has the last reply.
    context.Redirect(connection);
    if (context.state == State::kCreating) context.Send(Reply::Type::kGranted);
    if (context.state == State::kLate) context.Send(Reply::Type::kTurnExpired);
    return;
  }
  if (Count(State::kQueued) >= kMaxWaiting) {
    connection.Send({.type = Reply::Type::kBusy, .id = untrusted.id});
    return;
  }
  contexts_.try_emplace(untrusted.id, environment_, &connection, untrusted)
      .first->second.Submit(holder_, RequestFor(untrusted));
}

core::Request GatedContexts::RequestFor(const Request& untrusted) const {
  return {.tenant = *tenant_,
          .kind = core::Kind::kGated,
          .columns = CountOf(untrusted)};
}

void GatedContexts::Restore(const Grant& grant) {
  const auto [it, is_new] = contexts_.try_emplace(
      grant.request.id, environment_, nullptr, grant.request);
  if (!is_new) return;
  Context& context = it->second;
  context.state = grant.kind == Grant::Kind::kTurn       ? State::kCreating
                  : grant.kind == Grant::Kind::kLateTurn ? State::kLate
                                                         : State::kLive;
  context.marked = grant.marked;
  context.restored = true;
  context.slot = context.Restore(holder_, RequestFor(grant.request),
                                 context.state == State::kCreating);
}

void GatedContexts::ListGrants(std::vector<Grant>& grants) const {
  for (const auto& [id, context] : contexts_) {
    if (context.state == State::kQueued) continue;
    Grant& grant = grants.emplace_back(
        Grant{.kind = context.state == State::kCreating ? Grant::Kind::kTurn
                      : context.state == State::kLate   ? Grant::Kind::kLateTurn
                                                        : Grant::Kind::kContext,
              .uid = holder_.owner().uid,
              .marked = context.marked,
              .request = first_});
    grant.request.id = id;
    grant.request.count = CountOf(context.asked());
  }
}

void GatedContexts::Report(Connection& connection, const Request& untrusted) {
  const auto it = contexts_.find(untrusted.id);
  if (it == contexts_.end()) return;
  Context& context = it->second;
  const bool creating =
      context.state == State::kCreating || context.state == State::kLate;
  switch (untrusted.type) {
    case Request::Type::kCreated:
      if (creating) holder_.Created(*context.slot);
      if (context.state != State::kQueued) context.state = State::kLive;
      // After the core's event, so that the next grant's save serves for both.
      return environment_.journal.SaveSoon();
    case Request::Type::kRefusedFull:
    case Request::Type::kRefusedColumns:
      if (!creating) return;
      if (untrusted.type == Request::Type::kRefusedFull) {
        holder_.Refused(
            *context.slot, core::Refusal::kFull,
            environment_.complaints.BelievableLoss(untrusted.count));
      } else {
        holder_.Refused(*context.slot, core::Refusal::kColumns);
      }
      if (context.restored) {
        End(it);  // The gate's next kAcquire makes it anew.
        return;
      }
      context.state = State::kQueued;
      environment_.journal.SaveSoon();
      return context.Redirect(connection);
    case Request::Type::kEndsAtHangUp:
      if (context.state != State::kLive) return;
      context.state = State::kLeaving;
      return context.Redirect(connection);
    case Request::Type::kUnexplained:
      End(it);
      if (creating)
        environment_.complaints.Suspect(holder_.owner(), untrusted.count);
      return;
    case Request::Type::kFreed:
      End(it);
      return;
    default:
      return;
  }
}

void GatedContexts::OnHangUp(const Connection& connection) {
  for (auto it = contexts_.begin(); it != contexts_.end();) {
    it = it->second.EndsWith(connection) ? End(it) : std::next(it);
  }
}

bool GatedContexts::OnExit(std::function<void()> done) {
  std::vector<uint64_t> marked;
  const bool held = HoldsSlot();
  for (const auto& [id, context] : std::exchange(contexts_, {})) {
    holder_.Release(context.ticket());
    if (context.slot) holder_.Ending(*context.slot);
    if (context.marked) marked.push_back(id);
  }
  if (!held) return false;
  // A mapping keeps each mark, so the marks last as long as the memory does.
  const auto has_memory = [&journal = environment_.journal, marked] {
    return std::ranges::any_of(marked, [&](uint64_t id) {
      return journal.HasMark(id, Marked::kClaim);
    });
  };
  ending_ = environment_.arbiter.watcher().AwaitEnd(
      {holder_.owner().pid, has_memory, /*trusted=*/false}, std::move(done));
  return ending_ != nullptr;
}

bool GatedContexts::DependsOn(const Connection& connection) const {
  return std::ranges::any_of(contexts_, [&](const auto& entry) {
    return entry.second.EndsWith(connection);
  });
}

void GatedContexts::OnCommand(const core::Command& command) {
  using Type = core::Command::Type;
  const auto it = std::ranges::find_if(contexts_, [&](const auto& entry) {
    return command.type == Type::kTurnExpired
               ? entry.second.slot == command.slot
               : entry.second.ticket() == command.ticket;
  });
  if (it == contexts_.end()) return;
  Context& context = it->second;
  if (command.type == Type::kCreate) {
    context.slot = command.slot;
    context.state = State::kCreating;
    Journal& journal = environment_.journal;
    context.marked = journal.HasMark(context.id(), Marked::kClaim) &&
                     journal.HasMark(context.id(), Marked::kAsking);
    // Failing that, the next npud finds the context in the driver's count.
    journal.Save().IgnoreError();
    if (!context.Send(Reply::Type::kGranted)) End(it);
  } else if (command.type == Type::kTurnExpired) {
    context.state = State::kLate;
    environment_.journal.SaveSoon();
    context.Send(Reply::Type::kTurnExpired);
  } else if (command.type == Type::kDeny) {
    if (command.denial == core::Denial::kStalled) {
      context.Send(Reply::Type::kStalled, ExplainStall());
    } else {
      context.SendDenial(command.denial);
    }
    End(it);
  }
}

GatedContexts::Contexts::iterator GatedContexts::End(
    Contexts::iterator context) {
  holder_.Release(context->second.ticket());
  if (context->second.slot) holder_.Freed(*context->second.slot);
  environment_.journal.SaveSoon();
  return contexts_.erase(context);
}

int GatedContexts::Count(State state) const {
  return static_cast<int>(std::ranges::count_if(
      contexts_,
      [=](const auto& entry) { return entry.second.state == state; }));
}

std::string GatedContexts::ExplainStall() const {
  const int held = Count(State::kLive);
  const int budget = environment_.arbiter.scheduler().budget();
  return absl::StrCat(
      "this program holds ", held, " of the NPU's ", budget,
      " contexts and nobody is releasing any, so its next one fails as on a "
      "full NPU; keep fewer at once (XRT_CONTEXT_CACHE_SIZE), or pass the "
      "number it needs, up to ",
      budget, ", to `npuctl exec --contexts`");
}

}  // namespace npud::gate
