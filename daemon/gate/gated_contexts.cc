#include "daemon/gate/gated_contexts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace npud::gate {

bool GatedContexts::Context::EndsWith(const Connection& connection) const {
  return (state == State::kQueued || state == State::kLeaving) &&
         RepliesTo(connection);
}

GatedContexts::GatedContexts(EventLoop& loop, Arbiter& arbiter,
                             const Request& untrusted, const Peer& peer)
    : loop_(loop),
      arbiter_(arbiter),
      tenant_(TenantOf(arbiter, untrusted, peer)),
      holder_(arbiter, OwnerOf(untrusted, peer),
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
  contexts_.try_emplace(untrusted.id, loop_, arbiter_, connection, untrusted)
      .first->second.Submit(holder_, {.tenant = *tenant_,
                                      .kind = core::Kind::kGated,
                                      .columns = CountOf(untrusted)});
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
      return;
    case Request::Type::kRefusedFull:
    case Request::Type::kRefusedColumns:
      if (!creating) return;
      holder_.Refused(*context.slot,
                      untrusted.type == Request::Type::kRefusedFull
                          ? core::Refusal::kFull
                          : core::Refusal::kColumns);
      context.state = State::kQueued;
      return context.Redirect(connection);
    case Request::Type::kEndsAtHangUp:
      if (context.state != State::kLive) return;
      context.state = State::kLeaving;
      return context.Redirect(connection);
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
    if (!context.Send(Reply::Type::kGranted)) End(it);
  } else if (command.type == Type::kTurnExpired) {
    context.state = State::kLate;
    context.Send(Reply::Type::kTurnExpired);
  } else if (command.type == Type::kDeny) {
    if (command.denial == core::Denial::kStalled) {
      context.Send(Reply::Type::kStalled, ExplainStall());
    } else {
      context.SendTimedOut();
    }
    End(it);
  }
}

GatedContexts::Contexts::iterator GatedContexts::End(
    Contexts::iterator context) {
  holder_.Release(context->second.ticket());
  if (context->second.slot) holder_.Freed(*context->second.slot);
  return contexts_.erase(context);
}

int GatedContexts::Count(State state) const {
  return static_cast<int>(std::ranges::count_if(
      contexts_,
      [=](const auto& entry) { return entry.second.state == state; }));
}

std::string GatedContexts::ExplainStall() const {
  const int held = Count(State::kLive);
  const int budget = arbiter_.scheduler().budget();
  return absl::StrCat(
      "this program holds ", held, " of the NPU's ", budget,
      " contexts and nobody is releasing any, so its next one fails as on a "
      "full NPU; keep fewer at once (XRT_CONTEXT_CACHE_SIZE), or pass the "
      "number it needs, up to ",
      budget, ", to `npuctl exec --contexts`");
}

}  // namespace npud::gate
