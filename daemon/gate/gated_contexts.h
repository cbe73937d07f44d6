#ifndef NPUD_DAEMON_GATE_GATED_CONTEXTS_H_
#define NPUD_DAEMON_GATE_GATED_CONTEXTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/gate/protocol.h"
#include "daemon/gate/bell_ringer.h"
#include "daemon/gate/booking.h"
#include "daemon/gate/connection.h"
#include "daemon/gate/environment.h"
#include "daemon/gate/record.h"
#include "daemon/gate/turns.h"
#include "daemon/scheduler/arbiter.h"

namespace npud::daemon {

// The contexts that one process holds or waits for. Destroying it frees them.
class GatedContexts {
 public:
  // How many of them may wait at once. The gate repeats any others.
  static constexpr int kMaxWaiting = 64;

  // The process's first request names its label, its command and its scopes for
  // good.
  GatedContexts(GateEnvironment& environment, const gate::Request& untrusted,
                const gate::Terms& untrusted_terms, const Peer& peer);

  void Acquire(GateConnection& connection, const gate::Request& untrusted);
  void AskForTurn(GateConnection& connection, const gate::Request& untrusted);
  // Answers with the orders to end or to swap out, if there are any.
  void Poll(GateConnection& connection);
  // Takes any of the requests that have no reply.
  void Report(GateConnection& connection, const gate::Request& untrusted);
  void AddUsage(const gate::Usage& untrusted);
  void OnHangUp(const GateConnection& connection);

  // The process has exited. Its contexts stay charged, and `done` is called
  // later, unless this returns false: then the driver has let go already.
  bool OnExit(std::function<void()> done);

  // Takes over a grant of the last npud.
  void Restore(const Grant& grant);
  // Appends what has been granted, leaving out which process has it.
  void ListGrants(std::vector<Grant>& grants) const;

  bool empty() const { return contexts_.empty(); }
  bool HoldsSlot() const {
    return Count(State::kQueued) < std::ssize(contexts_);
  }
  // Whether closing the connection would end a booking.
  bool DependsOn(const GateConnection& connection) const;

 private:
  // kQueued -> kCreating [-> kLate] -> kLive [<-> kLeaving], and back to
  // kQueued when the driver refuses. A process that is kLate has let its turn
  // expire.
  enum class State { kQueued, kCreating, kLate, kLive, kLeaving };

  struct Context : Booking {
    using Booking::Booking;

    bool EndsWith(const GateConnection& connection) const;

    State state = State::kQueued;
    std::optional<core::SlotId> slot;
    // Its bell is checked, and `firm` is set for whatever reason it is so.
    gate::Terms terms;
    // The process has yet to make its room.
    bool swap_own = false;
    // Whether its gate was seen to keep marks.
    bool marked = false;
    // The core has no waiter for a creation that the last npud granted.
    bool restored = false;
  };
  using Contexts = std::map<uint64_t, Context>;

  // Also sets the context's terms.
  core::Request RequestFor(Context& context, const gate::Terms& untrusted);
  void OnRefused(Contexts::iterator context, GateConnection& connection,
                 const gate::Request& untrusted);
  void OnDecision(const core::Decision& decision);
  void GrantTurn(Contexts::iterator context);
  Contexts::iterator End(Contexts::iterator context, bool swapped = false);
  void OnFewerSwappable();
  // These carry out the holder's order to end.
  void OnEndOrder();
  void BeginEnd();
  gate::Reply EndReply(gate::Reply::Type type) const;
  int Count(State state) const;
  std::string ExplainFull() const;

  GateEnvironment& environment_;
  const gate::Request first_;
  const absl::Time began_ = environment_.loop.Now();
  const std::shared_ptr<const core::TenantId> tenant_;
  Holder holder_;
  Scopes::Membership scopes_;
  Contexts contexts_;
  Turns turns_{environment_, holder_};
  BellRinger bell_{environment_, [this] { holder_.SetStopped(true); }};
  // Whether its gate is told to exit, and until then the wait for its keeper.
  bool told_to_exit_ = false;
  EventLoop::Handle keepers_turn_;
  std::shared_ptr<void> ending_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_GATE_GATED_CONTEXTS_H_
