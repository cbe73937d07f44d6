#include "daemon/gate/scopes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/exit_code.h"

namespace npud::daemon {

gate::Reply ReplyFor(const EndOrder& order, gate::Reply::Type type) {
  gate::Reply reply = {.type = type,
                       .exit_code = order.killed ? kExitKilled : kExitMaxHold};
  gate::SetText(reply.text, order.text);
  return reply;
}

Scopes::Membership::Membership(Scopes& scopes, Holder& holder,
                               const gate::Terms& untrusted)
    : holder_(holder) {
  for (const gate::Scope& named : untrusted.scopes) {
    if (named.id == 0) break;
    Scope& scope =
        *scopes_.emplace_back(scopes.Find(holder.owner().user(), named.id));
    if (named.max_hold_ms > 0) {
      scope.max_hold = absl::Milliseconds(
          std::min(named.max_hold_ms, gate::kLongestTimeoutMs));
    }
    scope.holders.insert(&holder);
    if (scope.order) {
      scope.expiry = scopes.loop_.Soon([&scope] { scope.End(*scope.order); });
    }
  }
}

Scopes::Membership::~Membership() {
  for (const auto& scope : scopes_) scope->holders.erase(&holder_);
}

void Scopes::Membership::Tell(const std::string& notice) {
  if (!scopes_.empty()) scopes_.front()->Tell(notice);
}

void Scopes::Membership::End(const EndOrder& order) {
  if (!scopes_.empty() && !scopes_.front()->order) scopes_.front()->End(order);
}

bool Scopes::Membership::HasKeeperExplained() const {
  return std::ranges::any_of(
      scopes_, [](const auto& scope) { return scope->explained; });
}

void Scopes::Scope::Tell(const std::string& text) {
  notice = text;
  Deliver();
}

// The keeper comes first, so that it knows why its command has exited.
void Scopes::Scope::End(const EndOrder& reason) {
  if (!order) order = reason;
  Deliver();
  for (Holder* holder : holders) holder->End(*order);
}

void Scopes::Scope::Deliver() {
  const auto connection = keeper.lock();
  if (connection == nullptr) return;
  if (!notice.empty()) {
    gate::Reply reply = {.type = gate::Reply::Type::kNotice};
    gate::SetText(reply.text, std::exchange(notice, ""));
    connection->Send(reply);
  }
  if (order && !explained)
    explained = connection->Send(ReplyFor(*order, gate::Reply::Type::kEnd));
}

Scopes::Scopes(EventLoop& loop, Arbiter& arbiter, uint64_t most_keepers)
    : loop_(loop), arbiter_(arbiter), most_keepers_(most_keepers) {
  arbiter.holds().OnUpdate([this] {
    for (const auto& [key, weak] : scopes_) {
      if (const auto scope = weak.lock()) Count(*scope);
    }
  });
}

void Scopes::Watch(const UserId& user, GateConnection& connection,
                   uint64_t untrusted_id) {
  const uint64_t keepers = std::ranges::count(
      kept_, user, [](const auto& entry) { return entry.second.first; });
  if (keepers >= most_keepers_) {
    connection.Send({.type = gate::Reply::Type::kBusy});
    return;
  }
  const std::shared_ptr<Scope> scope = Find(user, untrusted_id);
  kept_[&connection] = {user, scope};
  scope->keeper = connection.weak_from_this();
  scope->Deliver();
}

std::shared_ptr<Scopes::Scope> Scopes::Find(const UserId& user, uint64_t id) {
  std::erase_if(scopes_,
                [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Scope>& known = scopes_[{user, id}];
  if (auto scope = known.lock()) return scope;
  auto scope = std::make_shared<Scope>();
  known = scope;
  return scope;
}

void Scopes::Count(Scope& scope) {
  if (scope.order || scope.max_hold == absl::InfiniteDuration()) return;
  const auto& holds = arbiter_.holds().all();
  const bool holding = std::ranges::any_of(scope.holders, [&](Holder* holder) {
    const auto hold = holds.find(holder->id());
    return hold != holds.end() && hold->second.holding();
  });
  if (holding == (scope.holding_since != absl::InfiniteFuture())) return;
  const absl::Time now = loop_.Now();
  if (!holding) {
    scope.held +=
        now - std::exchange(scope.holding_since, absl::InfiniteFuture());
    scope.expiry = {};
    return;
  }
  scope.holding_since = now;
  scope.expiry = loop_.After(scope.max_hold - scope.held, [&scope] {
    scope.End({.text = absl::StrCat(
                   "ended, because it has held the NPU for its --max-hold of ",
                   absl::FormatDuration(scope.max_hold))});
  });
}

}  // namespace npud::daemon
