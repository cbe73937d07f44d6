// Hold and wait: the rules for slots that npud cannot take back.
//
// Holders that each keep contexts and ask for more can deadlock. Admits() keeps
// that from happening to those that need at most `guaranteed_holds` at once,
// and FindStalled() picks who has to give up when others need more.

#ifndef NPUD_DAEMON_CORE_HOLDS_H_
#define NPUD_DAEMON_CORE_HOLDS_H_

#include <map>
#include <optional>
#include <set>

#include "daemon/core/state.h"
#include "daemon/core/types.h"

namespace npud::core {

// A view of the state, valid until that changes.
class Holds {
 public:
  Holds(const State& state, Clock& clock);

  // The holder's firm slots.
  int CountOf(HolderId holder) const;

  // Whether to grant a firm slot while `available` are free or evictable.
  //
  // Afterwards the largest holder must still be able to reach the guarantee,
  // so that it can always finish. That holder may never ask again, or never
  // exit, so the same must hold without it and without the idle ones, unless
  // the requester is itself the largest.
  bool Admits(const Request& request, int available);

  // A waiter whose wait nobody will end, if there is one. Reads each waiter's
  // `wait`, so the queue must have been scanned without result.
  std::optional<TicketId> FindStalled();

 private:
  struct Hold {
    TenantId tenant{};
    int count = 0;
    bool waiting = false;
  };

  // The blocked waiters that hold something.
  struct Blockage {
    std::set<TenantId> committed;  // Blocked or not.
    std::set<TenantId> tenants;
    std::set<HolderId> holders;
    // The gated program that holds most, and how much.
    const Waiter* largest = nullptr;
    int most = 0;
    // A gated program whose command wants more than it reserved.
    const Waiter* overrun = nullptr;
    // A reservation within a command that holds something.
    const Waiter* nested = nullptr;
    // A holder, or one that will be, is about to be served.
    bool moving = false;
    // A pin's holder cannot finish until a command leaves the device.
    bool shut_out = false;
  };

  Blockage Survey();
  bool IsIdle(HolderId holder);
  // Whether the waiter can go on only if a holder lets go of something.
  bool IsBlocked(const Waiter& waiter);

  const State& state_;
  Clock& clock_;
  std::map<HolderId, Hold> holds_;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_CORE_HOLDS_H_
