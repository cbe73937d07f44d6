// The vocabulary of the core: what can be asked of it, and what it commands.

#ifndef NPUD_DAEMON_CORE_TYPES_H_
#define NPUD_DAEMON_CORE_TYPES_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace npud::core {

// The unit of max_tenants, reservations and exclusivity: one `npuctl exec`
// command with everything it started, or else one domain.
enum class TenantId : uint64_t {};
// Whoever keeps contexts: a domain, or one gated process.
enum class HolderId : uint64_t {};
// A place in the queue, and then the lease or reservation that it led to.
enum class TicketId : uint64_t {};
// Room for one context, from its grant until that context is destroyed.
enum class SlotId : uint64_t {};

struct Policy {
  // How many tenants may hold gated contexts or run jobs at once; 0 is no cap.
  int max_tenants = 0;
  // Holders that need at most this many contexts at once never deadlock.
  int guaranteed_holds = 3;
  // How long a domain keeps a context or its tenancy busy once others wait.
  absl::Duration quantum = absl::Milliseconds(100);
  // A holder that neither creates nor destroys for this long counts as idle.
  absl::Duration stall_time = absl::Seconds(5);
  // The longest that one creation keeps others out. Silent firmware takes 5 s
  // to time out, so only a stopped program passes this.
  absl::Duration turn_timeout = absl::Seconds(6);
  // Cached contexts that nobody uses for this long are destroyed.
  absl::Duration idle_timeout = absl::Seconds(60);
  // One step of priority is worth this much waiting.
  absl::Duration priority_step = absl::Seconds(5);
  // Destroying one of a worker's contexts breaks its others, as on npu1, so
  // they are evicted together.
  bool evict_together = false;
};

// What the device's health allows.
enum class Mode {
  kPaused,  // Nothing is granted, nobody gets the turn, and leases end.
  kServing,
  // Cached and pinned contexts are evicted. Only tenants that hold what cannot
  // be revoked are served, so that they can finish.
  kDraining,
  kSick,  // Those contexts are evicted, and every request is denied.
};

enum class Kind {
  kCached,       // A lease on a context that may be evicted when idle.
  kPinned,       // A lease on a context that only exclusivity may evict.
  kGated,        // A context that a program creates and destroys itself.
  kReservation,  // Slots or exclusivity for a whole tenant.
};

struct Request {
  TicketId ticket{};
  HolderId holder{};
  TenantId tenant{};
  uint32_t user = 0;
  Kind kind = Kind::kCached;
  // Leases: a holder's requests with equal keys share a context.
  std::string key;
  // Leases: if false, the request is denied once no such context exists.
  bool may_create = true;
  int columns = 1;
  // Reservations. A tenant has the largest of its own, so nested ones join.
  int contexts = 0;
  bool exclusive = false;
  int priority = 0;
  absl::Time deadline = absl::InfiniteFuture();
};

// Why the driver turned down a creation that the ledger had room for.
enum class Refusal { kFull, kColumns };

enum class Denial {
  kDeadline,
  // Waiting could never end: it holds the most, and nobody will release any.
  kStalled,
  kOverBudget,   // A reservation of more than there is.
  kTooManyPins,  // Pins must leave guaranteed_holds slots.
  kNotLoaded,    // may_create was false.
  kSick,
  kCancelled,  // By `npuctl cancel`. Only the arbiter says this.
};

// What a queued request waits for.
enum class Wait {
  kDevice,
  kSlot,      // A cached context to become idle and be evicted, or any slot.
  kHeadroom,  // Holders to release what npud cannot evict.
  kTenancy,
  kExclusive,
  kTurn,
};

// A request's life, with the holder's answers in parentheses:
//
//   lease, resident context   kLease (Release)
//   lease, new context        kPrepare (Prepared) kCreate (Created) kLease
//                             (Release), and some day kEvict (Freed)
//   gated                     kCreate (Created), and some day (Freed)
//   reservation               kReserved (Release)
//
// A failed preparation or creation is answered with Freed, which ends the
// request; one that the driver refused with Refused, and kCreate follows again.
struct Command {
  enum class Type {
    kPrepare,      // `slot` is granted: do what needs no turn.
    kCreate,       // The machine-wide turn to create `slot`'s context.
    kTurnExpired,  // Others create again. `slot` stays charged.
    kLease,        // Runs may use `slot` until the ticket is released.
    kRevoke,       // Others wait: start no more runs, and release the ticket.
    kEvict,        // Destroy `slot`'s context, on which there is no lease.
    kReserved,
    kDeny,  // The request has ended, for the reason in `denial`.
  };

  Type type{};
  HolderId holder{};
  TicketId ticket{};
  SlotId slot{};
  Denial denial{};
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_CORE_TYPES_H_
