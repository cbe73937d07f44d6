// What gated contexts, turns and reservations have in common: a place in the
// core's queue, and a peer who is told how the wait goes.

#ifndef NPUD_DAEMON_GATE_BOOKING_H_
#define NPUD_DAEMON_GATE_BOOKING_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "absl/time/time.h"
#include "common/gate/protocol.h"
#include "common/loop/event_loop.h"
#include "common/os/unix_socket.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/environment.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// The request's fields, made safe to use.
Owner OwnerOf(const gate::Request& untrusted, const Peer& peer);
int CountOf(const gate::Request& untrusted);
// Sets the fields that contexts and reservations take from their terms alike.
core::Request WithTerms(core::Request request, const gate::Terms& untrusted);
// A process that names no command is a tenant of its own.
std::shared_ptr<const core::TenantId> TenantOf(Arbiter& arbiter,
                                               const gate::Request& untrusted,
                                               const Peer& peer);

class Booking {
 public:
  // Replies go to `connection`, which is told why if the wait is long. A
  // booking from the last npud has none.
  Booking(const GateEnvironment& environment, GateConnection* connection,
          const gate::Request& untrusted);
  Booking(const Booking&) = delete;
  Booking& operator=(const Booking&) = delete;

  // Queues `request`, which the peer has just sent, with its deadline.
  void Submit(Holder& holder, core::Request request);
  // The same, where npud has decided so and the peer may be stopped.
  void Resubmit(Holder& holder, core::Request request);
  // Takes over the last npud's grant of `request`. Returns any slot.
  core::SlotId Restore(Holder& holder, core::Request request, bool creating);
  // For a booking that has to queue again after its peer was answered and left.
  void Detach() {
    deadline_ = absl::InfiniteFuture();
    answers_calls_ = false;
  }

  // The core has granted it. Calls `grant`, which may destroy the booking, as
  // soon as the peer shows that it is running. If it does not, the grant is
  // taken back, and the holder counts as stopped until the peer speaks.
  void Offer(std::function<void()> grant);
  // The peer has spoken.
  void OnHere();
  // It has had its time to.
  void OnSilence();
  // The driver has refused what was granted.
  void WaitsAgain();

  void Redirect(GateConnection& connection);
  bool RepliesTo(const GateConnection& connection) const;

  // Returns false if the peer will never see it.
  bool Send(gate::Reply::Type type, std::string_view text = {},
            int exit_code = 0);
  bool Send(const gate::Reply& reply);
  // Tells of a denial that contexts and reservations have in common.
  void SendDenial(core::Denial denial);

  uint64_t id() const { return asked_.id; }
  const gate::Request& asked() const { return asked_; }
  core::TicketId ticket() const { return ticket_; }

 private:
  void Call();
  void CallLater();
  void SendNotice();

  const GateEnvironment& environment_;
  const gate::Request asked_;
  absl::Time deadline_;
  Holder* holder_ = nullptr;
  core::Request request_;
  core::TicketId ticket_{};
  std::weak_ptr<GateConnection> connection_;
  EventLoop::Handle notice_;

  bool answers_calls_ = false;
  bool waiting_ = false;
  bool called_ = false;
  // The peer's message is being served, so a grant needs no call. At any later
  // time, however soon, the peer may have been stopped.
  bool speaking_ = false;
  std::function<void()> offer_;
  EventLoop::Handle roll_call_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_BOOKING_H_
