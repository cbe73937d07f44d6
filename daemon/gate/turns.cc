#include "daemon/gate/turns.h"

#include <algorithm>
#include <iterator>

namespace npud::gate {
namespace {

constexpr size_t kMaxWaiting = 16;

}  // namespace

void Turns::Ask(Connection& connection, const Request& untrusted,
                const core::Request& request) {
  if (claims_.size() >= kMaxWaiting || claims_.contains(untrusted.id)) {
    connection.Send({.type = Reply::Type::kBusy, .id = untrusted.id});
    return;
  }
  claims_.try_emplace(untrusted.id, environment_, &connection, untrusted)
      .first->second.Submit(holder_, request);
}

bool Turns::Report(const Request& untrusted) {
  const auto it = claims_.find(untrusted.id);
  if (it == claims_.end()) return false;
  if (untrusted.type == Request::Type::kHere) it->second.OnHere();
  if (untrusted.type == Request::Type::kSubmitted) End(it);
  return true;
}

bool Turns::OnCommand(const core::Command& command) {
  const auto it = std::ranges::find(
      claims_, command.ticket,
      [](const auto& entry) { return entry.second.ticket(); });
  if (it == claims_.end()) return false;
  Claim& claim = it->second;
  if (command.type == core::Command::Type::kTurn) {
    claim.Offer([&claim] { claim.Send(Reply::Type::kGranted); });
  } else {
    claim.SendDenial(command.denial);
    End(it);
  }
  return true;
}

void Turns::OnHangUp(const Connection& connection) {
  for (auto it = claims_.begin(); it != claims_.end();)
    it = it->second.RepliesTo(connection) ? End(it) : std::next(it);
}

void Turns::Clear() {
  while (!claims_.empty()) End(claims_.begin());
}

bool Turns::DependsOn(const Connection& connection) const {
  return std::ranges::any_of(claims_, [&](const auto& entry) {
    return entry.second.RepliesTo(connection);
  });
}

Turns::Claims::iterator Turns::End(Claims::iterator claim) {
  holder_.Release(claim->second.ticket());
  holder_.SetStopped(false);
  return claims_.erase(claim);
}

}  // namespace npud::gate
