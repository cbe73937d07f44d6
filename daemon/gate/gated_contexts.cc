#include "daemon/gate/gated_contexts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace npud::daemon {
namespace {

// A keeper gives its command 2 s to clean up after SIGTERM.
constexpr absl::Duration kKeepersTime = absl::Milliseconds(2500);

absl::Duration Milliseconds(int64_t untrusted) {
  return absl::Milliseconds(
      std::clamp<int64_t>(untrusted, 0, gate::kLongestTimeoutMs));
}

}  // namespace

bool GatedContexts::Context::EndsWith(const GateConnection& connection) const {
  return (state == State::kQueued || state == State::kLeaving) &&
         RepliesTo(connection);
}

GatedContexts::GatedContexts(GateEnvironment& environment,
                             const gate::Request& untrusted,
                             const gate::Terms& untrusted_terms,
                             const Peer& peer)
    : environment_(environment),
      first_(untrusted),
      tenant_(TenantOf(environment.arbiter, untrusted, peer)),
      holder_(environment.arbiter, OwnerOf(untrusted, peer),
              [this](const core::Decision& decision) { OnDecision(decision); }),
      scopes_(environment.scopes, holder_, untrusted_terms) {
  holder_.OnEnd([this] { OnEndOrder(); });
}

void GatedContexts::Acquire(GateConnection& connection,
                            const gate::Request& untrusted) {
  if (holder_.end_order()) {
    connection.Send(EndReply(gate::Reply::Type::kFailed));
    return;
  }
  if (const auto it = contexts_.find(untrusted.id); it != contexts_.end()) {
    Context& context = it->second;
    if (context.RepliesTo(connection)) return;
    // The program closed the connection that has the last reply.
    context.Redirect(connection);
    if (context.state == State::kCreating)
      context.Send(gate::Reply::Type::kGranted);
    if (context.state == State::kLate)
      context.Send(gate::Reply::Type::kTurnExpired);
    if (context.swap_own) context.Send(gate::Reply::Type::kSwapOwn);
    return context.OnHere();
  }
  if (Count(State::kQueued) >= kMaxWaiting) {
    connection.Send({.type = gate::Reply::Type::kBusy, .id = untrusted.id});
    return;
  }
  Context& context =
      contexts_.try_emplace(untrusted.id, environment_, &connection, untrusted)
          .first->second;
  context.Submit(
      holder_, RequestFor(context, connection.terms().value_or(gate::Terms())));
}

core::Request GatedContexts::RequestFor(Context& context,
                                        const gate::Terms& untrusted) {
  const bool has_bell = untrusted.bell >= 0 && untrusted.bell < gate::kBells &&
                        environment_.journal.has_bells();
  const bool swappable = has_bell && untrusted.firm == 0;
  context.terms = untrusted;
  context.terms.firm = swappable ? 0 : 1;
  if (!has_bell) context.terms.bell = -1;
  if (has_bell) bell_.set_bell(untrusted.bell);
  return WithTerms({.tenant = *tenant_,
                    .kind = core::Kind::kGated,
                    .columns = CountOf(context.asked()),
                    .swappable = swappable,
                    .returning = untrusted.returning != 0,
                    .working_set = std::max(1, untrusted.working_set),
                    .idle_after = Milliseconds(untrusted.idle_after_ms)},
                   untrusted);
}

void GatedContexts::AskForTurn(GateConnection& connection,
                               const gate::Request& untrusted) {
  const auto it = contexts_.find(static_cast<uint64_t>(untrusted.count));
  if (it == contexts_.end() || it->second.state != State::kLive) {
    connection.Send({.type = gate::Reply::Type::kFailed, .id = untrusted.id});
    return;
  }
  turns_.Ask(connection, untrusted,
             {.tenant = *tenant_,
              .kind = core::Kind::kTurn,
              .slot = *it->second.slot});
}

void GatedContexts::Poll(GateConnection& connection) {
  if (told_to_exit_) {
    connection.Send(EndReply(gate::Reply::Type::kEnd));
    return;
  }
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
        {.type = gate::Reply::Type::kSwapOut,
         .id = id,
         .if_idle_ms = static_cast<int32_t>(std::min<int64_t>(
             absl::ToInt64Milliseconds(slot->second.if_idle_for), INT32_MAX))});
  }
  bell_.End(/*again=*/any);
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

void GatedContexts::Report(GateConnection& connection,
                           const gate::Request& untrusted) {
  const auto it = contexts_.find(untrusted.id);
  if (turns_.Report(untrusted) || it == contexts_.end()) return;
  Context& context = it->second;
  const bool granted = context.state != State::kQueued;
  const bool creating =
      context.state == State::kCreating || context.state == State::kLate;
  switch (untrusted.type) {
    case gate::Request::Type::kHere:
      return context.OnHere();
    case gate::Request::Type::kCreated:
      if (creating) holder_.Created(*context.slot);
      if (granted) context.state = State::kLive;
      // After the core's event, so that the next grant's save serves for both.
      return environment_.journal.SaveSoon();
    case gate::Request::Type::kRefusedFull:
    case gate::Request::Type::kRefusedColumns:
      if (creating) OnRefused(it, connection, untrusted);
      return;
    case gate::Request::Type::kEndsAtHangUp:
      if (context.state != State::kLive) return;
      context.state = State::kLeaving;
      return context.Redirect(connection);
    case gate::Request::Type::kUnexplained:
      End(it);
      if (creating)
        environment_.reports.Suspect(holder_.owner(), untrusted.count);
      return;
    case gate::Request::Type::kFreed:
      End(it, /*swapped=*/granted && !creating && untrusted.count == 1);
      return;
    case gate::Request::Type::kUsed:
    case gate::Request::Type::kUnused:
      if (!granted) return;
      return holder_.Used(*context.slot, Milliseconds(untrusted.count),
                          untrusted.type == gate::Request::Type::kUsed);
    case gate::Request::Type::kKept:
      if (granted) holder_.Kept(*context.slot);
      return;
    case gate::Request::Type::kFirm:
      if (!granted || std::exchange(context.terms.firm, 1) != 0) return;
      holder_.MakeFirm(*context.slot);
      environment_.journal.SaveSoon();
      return OnFewerSwappable();
    default:
      return;
  }
}

void GatedContexts::AddUsage(const gate::Usage& untrusted) {
  // So that no sum of them overflows.
  const auto add = [](uint64_t& total, uint64_t more) {
    constexpr uint64_t kMost = uint64_t{1} << 40;
    total = std::min(total + std::min(more, kMost), kMost);
  };
  Holder::Usage& usage = holder_.usage();
  add(usage.submissions, untrusted.submissions);
  add(usage.hung_runs, untrusted.hung_runs);
  usage.device_time =
      std::min(usage.device_time + absl::Nanoseconds(untrusted.device_ns),
               environment_.loop.Now() - began_);
}

void GatedContexts::OnEndOrder() {
  if (!scopes_.HasKeeperExplained()) return BeginEnd();
  keepers_turn_ = environment_.loop.After(kKeepersTime, [this] { BeginEnd(); });
}

void GatedContexts::BeginEnd() {
  told_to_exit_ = true;
  for (auto& [id, context] : contexts_) {
    if (context.state == State::kQueued)
      context.Send(EndReply(gate::Reply::Type::kFailed));
    if (context.terms.bell >= 0) bell_.Start();
  }
}

gate::Reply GatedContexts::EndReply(gate::Reply::Type type) const {
  EndOrder order = *holder_.end_order();
  if (scopes_.HasKeeperExplained()) order.text.clear();
  return ReplyFor(order, type);
}

void GatedContexts::OnRefused(Contexts::iterator it, GateConnection& connection,
                              const gate::Request& untrusted) {
  Context& context = it->second;
  if (untrusted.type == gate::Request::Type::kRefusedFull) {
    holder_.Refused(*context.slot, core::Refusal::kFull,
                    environment_.reports.BelievableLoss(untrusted.count));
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

void GatedContexts::OnHangUp(const GateConnection& connection) {
  turns_.OnHangUp(connection);
  for (auto it = contexts_.begin(); it != contexts_.end();) {
    it = it->second.EndsWith(connection) ? End(it) : std::next(it);
  }
}

bool GatedContexts::OnExit(std::function<void()> done) {
  std::vector<uint64_t> marked;
  const bool held = HoldsSlot();
  turns_.Clear();
  bell_.End();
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
      return journal.HasMark(id, gate::Marked::kBooking);
    });
  };
  ending_ = environment_.arbiter.watcher().AwaitEnd(
      {holder_.owner().pid, has_memory, /*trusted=*/false}, std::move(done));
  return ending_ != nullptr;
}

bool GatedContexts::DependsOn(const GateConnection& connection) const {
  return turns_.DependsOn(connection) ||
         std::ranges::any_of(contexts_, [&](const auto& entry) {
           return entry.second.EndsWith(connection);
         });
}

void GatedContexts::OnDecision(const core::Decision& decision) {
  using Type = core::Decision::Type;
  if (decision.type == Type::kReport || decision.type == Type::kEvict)
    return bell_.Start();
  if (turns_.OnDecision(decision)) return;
  const auto it = std::ranges::find_if(contexts_, [&](const auto& entry) {
    return decision.type == Type::kTurnExpired
               ? entry.second.slot == decision.slot
               : entry.second.ticket() == decision.ticket;
  });
  if (it == contexts_.end()) return;
  Context& context = it->second;
  if (decision.type == Type::kCreate) {
    context.slot = decision.slot;
    context.swap_own = false;
    context.Offer([=, this] { GrantTurn(it); });
  } else if (decision.type == Type::kSwapOwn) {
    context.swap_own = true;
    context.Send(gate::Reply::Type::kSwapOwn);
  } else if (decision.type == Type::kTurnExpired) {
    if (context.state == State::kQueued) context.OnSilence();
    if (context.state != State::kCreating) return;
    context.state = State::kLate;
    environment_.journal.SaveSoon();
    context.Send(gate::Reply::Type::kTurnExpired);
  } else if (decision.type == Type::kDeny) {
    if (decision.denial == core::Denial::kStalled) {
      context.Send(gate::Reply::Type::kStalled, ExplainFull());
    } else {
      context.SendDenial(decision.denial);
    }
    End(it);
  }
}

void GatedContexts::GrantTurn(Contexts::iterator it) {
  Context& context = it->second;
  context.state = State::kCreating;
  Journal& journal = environment_.journal;
  context.marked = journal.HasMark(context.id(), gate::Marked::kBooking) &&
                   journal.HasMark(context.id(), gate::Marked::kAsking);
  // Failing that, the next npud finds the context in the driver's count.
  journal.Save().IgnoreError();
  if (!context.Send(gate::Reply::Type::kGranted)) End(it);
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
    any |= context.state != State::kQueued && context.terms.firm == 0;
  }
  if (any || (told_to_exit_ && !contexts_.empty())) return;
  // Its helper thread may have gone.
  if (bell_.active()) holder_.Reported();
  bell_.End();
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
        "; keep fewer at once, or see \"firm\" in npud's docs/glossary.md");
  }
  return absl::StrCat(start, "its command reserved ", reserved, " of ",
                      core.budget(), "; leave out `npuctl exec --contexts`",
                      reserved < core.budget() ? ", or pass a larger one" : "");
}

}  // namespace npud::daemon
