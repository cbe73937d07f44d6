#include "daemon/gate/gated_contexts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace npud::gate {
namespace {

absl::Duration Milliseconds(int64_t untrusted) {
  return absl::Milliseconds(
      std::clamp<int64_t>(untrusted, 0, kLongestTimeoutMs));
}

}  // namespace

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
    if (context.swap_own) context.Send(Reply::Type::kSwapOwn);
    return context.OnHere();
  }
  if (Count(State::kQueued) >= kMaxWaiting) {
    connection.Send({.type = Reply::Type::kBusy, .id = untrusted.id});
    return;
  }
  Context& context =
      contexts_.try_emplace(untrusted.id, environment_, &connection, untrusted)
          .first->second;
  context.Submit(holder_,
                 RequestFor(context, connection.terms().value_or(Terms())));
}

core::Request GatedContexts::RequestFor(Context& context,
                                        const Terms& untrusted) {
  const bool swappable = untrusted.bell >= 0 && untrusted.bell < kBells &&
                         environment_.journal.has_bells();
  context.terms = untrusted;
  if (!swappable) context.terms.bell = -1;
  if (swappable) summons_.set_bell(untrusted.bell);
  return {.tenant = *tenant_,
          .kind = core::Kind::kGated,
          .columns = CountOf(context.asked()),
          .swappable = swappable,
          .returning = untrusted.returning != 0,
          .working_set = std::max(1, untrusted.working_set),
          .idle_after = Milliseconds(untrusted.idle_after_ms)};
}

void GatedContexts::AskForTurn(Connection& connection,
                               const Request& untrusted) {
  const auto it = contexts_.find(static_cast<uint64_t>(untrusted.count));
  if (it == contexts_.end() || it->second.state != State::kLive) {
    connection.Send({.type = Reply::Type::kFailed, .id = untrusted.id});
    return;
  }
  turns_.Ask(connection, untrusted,
             {.tenant = *tenant_,
              .kind = core::Kind::kTurn,
              .slot = *it->second.slot});
}

void GatedContexts::Poll(Connection& connection) {
  holder_.SetStopped(false);
  holder_.Reported();
  const auto& slots = environment_.arbiter.scheduler().ledger().slots;
  bool any = false;
  for (const auto& [id, context] : contexts_) {
    const auto slot = slots.find(context.slot.value_or(core::SlotId()));
    if (slot == slots.end() ||
        slot->second.state != core::Slot::State::kEvicting)
      continue;
    any = true;
    connection.Send(
        {.type = Reply::Type::kSwapOut,
         .id = id,
         .if_idle_ms = static_cast<int32_t>(std::min<int64_t>(
             absl::ToInt64Milliseconds(slot->second.if_idle_for), INT32_MAX))});
  }
  summons_.End(/*again=*/any);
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
  context.slot = context.Restore(holder_, RequestFor(context, grant.terms),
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
              .request = first_,
              .terms = context.terms});
    grant.request.id = id;
    grant.request.count = CountOf(context.asked());
  }
}

void GatedContexts::Report(Connection& connection, const Request& untrusted) {
  const auto it = contexts_.find(untrusted.id);
  if (turns_.Report(untrusted) || it == contexts_.end()) return;
  Context& context = it->second;
  const bool granted = context.state != State::kQueued;
  const bool creating =
      context.state == State::kCreating || context.state == State::kLate;
  switch (untrusted.type) {
    case Request::Type::kHere:
      return context.OnHere();
    case Request::Type::kCreated:
      if (creating)
        holder_.Created(*context.slot, context.terms.returning != 0);
      if (granted) context.state = State::kLive;
      // After the core's event, so that the next grant's save serves for both.
      return environment_.journal.SaveSoon();
    case Request::Type::kRefusedFull:
    case Request::Type::kRefusedColumns:
      if (creating) OnRefused(it, connection, untrusted);
      return;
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
      End(it, /*swapped=*/granted && !creating && untrusted.count == 1);
      return;
    case Request::Type::kUsed:
    case Request::Type::kUnused:
      if (!granted) return;
      return holder_.Used(*context.slot, Milliseconds(untrusted.count),
                          untrusted.type == Request::Type::kUsed);
    case Request::Type::kKept:
      if (granted) holder_.Kept(*context.slot);
      return;
    case Request::Type::kFirm:
      if (!granted || std::exchange(context.terms.bell, -1) < 0) return;
      holder_.MakeFirm(*context.slot);
      environment_.journal.SaveSoon();
      return OnFewerSwappable();
    default:
      return;
  }
}

void GatedContexts::OnRefused(Contexts::iterator it, Connection& connection,
                              const Request& untrusted) {
  Context& context = it->second;
  if (untrusted.type == Request::Type::kRefusedFull) {
    holder_.Refused(*context.slot, core::Refusal::kFull,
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
  context.Redirect(connection);
  context.WaitsAgain();
}

void GatedContexts::OnHangUp(const Connection& connection) {
  turns_.OnHangUp(connection);
  for (auto it = contexts_.begin(); it != contexts_.end();) {
    it = it->second.EndsWith(connection) ? End(it) : std::next(it);
  }
}

bool GatedContexts::OnExit(std::function<void()> done) {
  std::vector<uint64_t> marked;
  const bool held = HoldsSlot();
  turns_.Clear();
  summons_.End();
  for (const auto& [id, context] : std::exchange(contexts_, {})) {
    holder_.Release(context.ticket());
    if (context.slot) {
      context.state == State::kQueued ? holder_.Freed(*context.slot)
                                      : holder_.Ending(*context.slot);
    }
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
  return turns_.DependsOn(connection) ||
         std::ranges::any_of(contexts_, [&](const auto& entry) {
           return entry.second.EndsWith(connection);
         });
}

void GatedContexts::OnCommand(const core::Command& command) {
  using Type = core::Command::Type;
  if (command.type == Type::kReport || command.type == Type::kEvict)
    return summons_.Start();
  if (turns_.OnCommand(command)) return;
  const auto it = std::ranges::find_if(contexts_, [&](const auto& entry) {
    return command.type == Type::kTurnExpired
               ? entry.second.slot == command.slot
               : entry.second.ticket() == command.ticket;
  });
  if (it == contexts_.end()) return;
  Context& context = it->second;
  if (command.type == Type::kCreate) {
    context.slot = command.slot;
    context.swap_own = false;
    context.Offer([=, this] { GrantTurn(it); });
  } else if (command.type == Type::kSwapOwn) {
    context.swap_own = true;
    context.Send(Reply::Type::kSwapOwn);
  } else if (command.type == Type::kTurnExpired) {
    if (context.state == State::kQueued) context.OnSilence();
    if (context.state != State::kCreating) return;
    context.state = State::kLate;
    environment_.journal.SaveSoon();
    context.Send(Reply::Type::kTurnExpired);
  } else if (command.type == Type::kDeny) {
    if (command.denial == core::Denial::kStalled) {
      context.Send(Reply::Type::kStalled, ExplainFull());
    } else {
      context.SendDenial(command.denial);
    }
    End(it);
  }
}

void GatedContexts::GrantTurn(Contexts::iterator it) {
  Context& context = it->second;
  context.state = State::kCreating;
  Journal& journal = environment_.journal;
  context.marked = journal.HasMark(context.id(), Marked::kClaim) &&
                   journal.HasMark(context.id(), Marked::kAsking);
  // Failing that, the next npud finds the context in the driver's count.
  journal.Save().IgnoreError();
  if (!context.Send(Reply::Type::kGranted)) End(it);
}

GatedContexts::Contexts::iterator GatedContexts::End(Contexts::iterator context,
                                                     bool swapped) {
  holder_.Release(context->second.ticket());
  if (context->second.slot) holder_.Freed(*context->second.slot, swapped);
  environment_.journal.SaveSoon();
  const auto next = contexts_.erase(context);
  OnFewerSwappable();
  return next;
}

void GatedContexts::OnFewerSwappable() {
  // It may have been a waiter's silence. If not, the next ring says so again.
  holder_.SetStopped(false);
  bool any = false;
  for (auto& [id, context] : contexts_) {
    context.swap_own = false;
    any |= context.state != State::kQueued && context.terms.bell >= 0;
  }
  if (any) return;
  // Its helper thread may have gone.
  if (summons_.active()) holder_.Reported();
  summons_.End();
}

int GatedContexts::Count(State state) const {
  return static_cast<int>(std::ranges::count_if(
      contexts_,
      [=](const auto& entry) { return entry.second.state == state; }));
}

std::string GatedContexts::ExplainFull() const {
  const core::Scheduler& core = environment_.arbiter.scheduler();
  const int reserved = core.ledger().Reserved(*tenant_);
  const std::string start = absl::StrCat(
      "this program's next context fails as on a full NPU: it holds ",
      Count(State::kLive), " that cannot be swapped out, and ");
  if (reserved == 0) {
    return absl::StrCat(
        start, "the NPU has room for ", core.budget(),
        "; keep fewer at once, or see \"firm\" in npud's docs/exec.md");
  }
  return absl::StrCat(start, "its command reserved ", reserved, " of ",
                      core.budget(), "; leave out `npuctl exec --contexts`",
                      reserved < core.budget() ? ", or pass a larger one" : "");
}

}  // namespace npud::gate
