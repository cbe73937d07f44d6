#include "daemon/gate/turns.h"

#include <algorithm>
#include <iterator>

namespace npud::daemon {
namespace {

constexpr size_t kMaxWaiting = 16;

}  // namespace

void Turns::Ask(GateConnection& connection, const gate::Request& untrusted,
                const core::Request& request) {
  if (claims_.size() >= kMaxWaiting || claims_.contains(untrusted.id)) {
    connection.Send({.type = gate::Reply::Type::kBusy, .id = untrusted.id});
    return;
  }
  claims_.try_emplace(untrusted.id, environment_, &connection, untrusted)
      .first->second.Submit(holder_, request);
}

bool Turns::Report(const gate::Request& untrusted) {
  const auto it = claims_.find(untrusted.id);
  if (it == claims_.end()) return false;
  if (untrusted.type == gate::Request::Type::kHere) it->second.OnHere();
  if (untrusted.type == gate::Request::Type::kSubmitted) End(it);
  return true;
}

bool Turns::OnDecision(const core::Decision& decision) {
  const auto it = std::ranges::find(
      claims_, decision.ticket,
      [](const auto& entry) { return entry.second.ticket(); });
  if (it == claims_.end()) return false;
  Claim& claim = it->second;
  if (decision.type == core::Decision::Type::kTurn) {
    claim.Offer([&claim] { claim.Send(gate::Reply::Type::kGranted); });
  } else {
    claim.SendDenial(decision.denial);
    End(it);
  }
  return true;
}

void Turns::OnHangUp(const GateConnection& connection) {
  for (auto it = claims_.begin(); it != claims_.end();)
    it = it->second.RepliesTo(connection) ? End(it) : std::next(it);
}

void Turns::Clear() {
  while (!claims_.empty()) End(claims_.begin());
}

bool Turns::DependsOn(const GateConnection& connection) const {
  return std::ranges::any_of(claims_, [&](const auto& entry) {
    return entry.second.RepliesTo(connection);
  });
}

Turns::Claims::iterator Turns::End(Claims::iterator claim) {
  holder_.Release(claim->second.ticket());
  holder_.SetStopped(false);
  return claims_.erase(claim);
}

}  // namespace npud::daemon
