// The vocabulary of the core: what can be asked of it, and what it decides.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_TYPES_H_
#define NPUD_DAEMON_SCHEDULER_CORE_TYPES_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "common/base/user_id.h"
#include "common/base/waits.h"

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

// Names a holder or a client. Its text must already be printable.
struct Owner {
  uid_t uid = 0;
  pid_t pid = 0;
  std::string label;
  std::string share_group;
  // As in UserId.
  std::string container;

  UserId user() const { return {uid, container}; }
};

// A job or a gated command, and whose it is. One client's have one pointer.
struct Origin {
  uint64_t job = 0;
  std::shared_ptr<const Owner> owner;
};

struct Policy {
  // How many tenants may hold gated contexts or run jobs at once; 0 is no cap.
  int max_tenants = 0;
  // How many slots pins must leave for everything else.
  int unpinned_slots = 3;
  // How long a domain keeps a context or its tenancy busy once others wait, and
  // the least idleness for which a program loses a context.
  absl::Duration quantum = absl::Milliseconds(100);
  // How long a reservation that waits for holders first keeps others behind it.
  absl::Duration patience = absl::Seconds(2);
  // The longest that one creation keeps others out. Silent firmware takes 5 s
  // to time out, so only a stopped program passes this.
  absl::Duration turn_timeout = absl::Seconds(6);
  // Cached contexts that nobody uses for this long are destroyed.
  absl::Duration idle_timeout = absl::Seconds(60);
  // One step of priority is worth this much waiting.
  absl::Duration priority_step = absl::Seconds(5);
  // Contexts have columns of their own, as on npu1. columns.h has what follows.
  bool partitions = false;
};

// What the device's health allows.
enum class Mode {
  kPaused,  // Nothing is granted, nobody gets the turn, and leases end.
  kServing,
  // Cached and pinned contexts are evicted. Only tenants with a gated context,
  // swapped out or not, or a reservation, and chains that have begun, are
  // served, so that they can finish.
  kDraining,
  kSick,  // Those contexts are evicted, and every request is denied.
};

enum class Kind {
  kCached,       // A lease on a context that may be evicted when idle.
  kPinned,       // A lease on a context that only exclusivity may evict.
  kGated,        // A context that a program's gate creates and destroys.
  kReservation,  // Slots or exclusivity for a whole tenant.
  kTurn,  // The turn alone, for a driver that creates a context as it first
          // runs.
};

// The hardware keeps tile state for this long without a run.
inline constexpr absl::Duration kDefaultIdleAfter = absl::Seconds(5);

struct Request {
  bool is_lease() const {
    return kind == Kind::kCached || kind == Kind::kPinned;
  }

  TicketId ticket{};
  HolderId holder{};
  TenantId tenant{};
  // The same for all of one user's requests. Its low half is the uid, which
  // several containers may have.
  uint64_t user = 0;
  Origin origin;
  Kind kind = Kind::kCached;
  // Leases: a holder's requests with equal keys share a context.
  std::string key;
  // Leases: if false, the request is denied once no such context exists.
  bool may_create = true;
  // Leases for a chain over several contexts, which a drain lets finish:
  // whether it has begun, and whether it needs another lease after this one.
  bool under_way = false;
  bool more_follows = false;
  int columns = 1;
  // Gated: whether its gate can swap the context out, whether it has done so,
  // how many contexts the program is using, and when others may have the whole
  // device from it.
  bool swappable = false;
  bool returning = false;
  int working_set = 1;
  absl::Duration idle_after = kDefaultIdleAfter;
  // kTurn: whose.
  SlotId slot{};
  // Reservations. A tenant has the largest of its own, so nested ones join.
  int contexts = 0;
  bool exclusive = false;
  int priority = 0;
  // It is npuctl's own check of the machine, so its wait is nobody's fault.
  bool probe = false;
  absl::Time deadline = absl::InfiniteFuture();
};

// Why the driver turned down a creation that the ledger had room for.
enum class Refusal { kFull, kColumns };

// Why a context has to go.
enum class Eviction {
  kNone,
  kRoom,       // Another needs its slot.
  kColumns,    // A design of another width needs its columns.
  kTenancy,    // Another tenant needs its place under max_tenants.
  kExclusive,  // Another needs the whole device.
  kIdle,
  kDiscarded,  // Its holder no longer wants it.
  kRequested,  // By `npuctl evict`.
  kDrain,
  kSick,
};

enum class Denial {
  kDeadline,
  kStalled,      // Waiting could never end; see deadlock.h.
  kOverBudget,   // A reservation of more than there is.
  kTooManyPins,  // Pins are at the limit, and waiting could never end.
  kNotLoaded,    // may_create was false.
  kSick,
  kCancelled,  // By `npuctl cancel`.
};

// A request's life, with the holder's answers in parentheses:
//
//   lease, resident context   kLease (Release)
//   lease, new context        kPrepare (Prepared) kCreate (Created) kLease
//                             (Release), and some day kEvict (Freed)
//   gated                     kCreate (Created), and some day (Freed), or
//                             kEvict (Freed or Kept) if it is swappable
//   reservation               kReserved (Release)
//   the turn alone            kTurn (Release)
//
// A failed preparation or creation is answered with Freed, which ends the
// request; one that the driver refused with Refused, and kCreate follows again.
struct Decision {
  enum class Type {
    kPrepare,      // `slot` is granted: do what needs no turn.
    kCreate,       // The machine-wide turn to create `slot`'s context.
    kTurnExpired,  // Others create again. `slot` stays charged.
    kLease,        // Runs may use `slot` until the ticket is released.
    kRevoke,       // Others wait: start no more runs, and release the ticket.
    kEvict,        // Destroy `slot`'s context, on which there is no lease.
    kReserved,
    kDeny,  // The request has ended, for the reason in `denial`.
    kTurn,
    kReport,  // Say when each swappable context was last used (Used, Reported).
    kSwapOwn,  // Swap out a context of your choice to make this request's room.
  };

  Type type{};
  HolderId holder{};
  TicketId ticket{};
  SlotId slot{};
  Denial denial{};
  // With kEvict of a gated context: keep it unless it has been idle this long.
  // Zero means let its runs end, and start no more.
  absl::Duration if_idle_for;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_TYPES_H_
