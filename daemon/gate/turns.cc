#include "daemon/gate/turns.h"

#include <algorithm>
#include <iterator>

namespace npud::daemon {
namespace {

constexpr size_t kMaxWaiting = 16;

}  // namespace

void Turns::Ask(GateConnection& connection, const gate::Request& untrusted,
                const core::Request& request) {
  if (bookings_.size() >= kMaxWaiting || bookings_.contains(untrusted.id)) {
    connection.Send({.type = gate::Reply::Type::kBusy, .id = untrusted.id});
    return;
  }
  bookings_.try_emplace(untrusted.id, environment_, &connection, untrusted)
      .first->second.Submit(holder_, request);
}

bool Turns::Report(const gate::Request& untrusted) {
  const auto it = bookings_.find(untrusted.id);
  if (it == bookings_.end()) return false;
  if (untrusted.type == gate::Request::Type::kHere) it->second.OnHere();
  if (untrusted.type == gate::Request::Type::kSubmitted) End(it);
  return true;
}

bool Turns::OnDecision(const core::Decision& decision) {
  const auto it = std::ranges::find(
      bookings_, decision.ticket,
      [](const auto& entry) { return entry.second.ticket(); });
  if (it == bookings_.end()) return false;
  Booking& booking = it->second;
  if (decision.type == core::Decision::Type::kTurn) {
    booking.Offer([&booking] { booking.Send(gate::Reply::Type::kGranted); });
  } else {
    booking.SendDenial(decision.denial);
    End(it);
  }
  return true;
}

void Turns::OnHangUp(const GateConnection& connection) {
  for (auto it = bookings_.begin(); it != bookings_.end();)
    it = it->second.RepliesTo(connection) ? End(it) : std::next(it);
}

void Turns::Clear() {
  while (!bookings_.empty()) End(bookings_.begin());
}

bool Turns::DependsOn(const GateConnection& connection) const {
  return std::ranges::any_of(bookings_, [&](const auto& entry) {
    return entry.second.RepliesTo(connection);
  });
}

Turns::Bookings::iterator Turns::End(Bookings::iterator booking) {
  holder_.Release(booking->second.ticket());
  holder_.SetStopped(false);
  return bookings_.erase(booking);
}

}  // namespace npud::daemon
