// Who has which slot. A slot stays in the ledger until its context is
// destroyed.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_LEDGER_H_
#define NPUD_DAEMON_SCHEDULER_CORE_LEDGER_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

struct Slot {
  // kPreparing -> kPrepared -> kCreating -> kLive -> kEvicting. A gated slot
  // starts at kPrepared, and returns to kLive if its gate keeps it. From
  // kCreating on, any slot becomes kEnding if its process dies and the driver
  // keeps the context for a run.
  enum class State {
    kPreparing,
    kPrepared,
    kCreating,
    kLive,
    kEvicting,
    kEnding
  };

  // Whether nothing has been decided against it. Otherwise it takes no lease.
  bool stays() const { return eviction == Eviction::kNone && !ending(); }
  // Whether its holder, rather than npud, decides when it is freed.
  bool firm() const {
    return stays() && kind != Kind::kCached && (!swappable || stopped);
  }
  // Whether its gate could be told to swap it out now.
  bool can_swap() const {
    return swappable && !stopped && stays() && state == State::kLive;
  }
  // Whether it will soon be free without anybody's asking again.
  bool leaving() const {
    return !stays() && state >= State::kLive && !ending();
  }
  // It goes as soon as it has no lease. The first reason stands.
  void Evict(Eviction reason) {
    if (stays()) eviction = reason;
  }
  bool ending() const { return state == State::kEnding; }

  HolderId holder{};
  TenantId tenant{};
  Origin origin;  // Of the request that it was granted to.
  Kind kind = Kind::kCached;
  std::string key;
  int columns = 1;
  State state = State::kPreparing;
  Eviction eviction = Eviction::kNone;
  absl::Duration if_idle_for;  // As in Decision.
  bool swappable = false;
  bool stopped = false;    // Its holder does not answer.
  bool returning = false;  // As in Request.
  bool refused = false;    // The driver has refused it at least once.
  bool created = false;
  absl::Time turn_began;  // The latest.
  // When it was granted, and from kLive on when its context was created.
  absl::Time since;
  // For a gated context, as last reported.
  absl::Time last_used;
  bool has_run = false;
  int leases = 0;
};

struct Lease {
  HolderId holder{};
  TenantId tenant{};
  SlotId slot{};
  // Only to tell clients apart.
  const Owner* client = nullptr;
  bool more_follows = false;  // As in Request.
  bool revoked = false;
};

// The maps are ordered so that a simulation replays exactly. Slots and
// reservations are few, so they are scanned. Leases may be many, so they are
// counted, and only AddLease and EndLease add or remove one.
struct Ledger {
  void AddLease(TicketId ticket, const Lease& lease);
  // Returns the slot that `ticket` had a lease on, if any.
  Slot* EndLease(TicketId ticket);

  // The context with this key that takes leases, or will once it is created.
  const std::pair<const SlotId, Slot>* Find(HolderId holder,
                                            std::string_view key) const;
  bool IsLeased(SlotId slot) const;

  int Reserved(TenantId tenant) const;
  int SlotsOf(TenantId tenant) const;
  int FirmSlotsOf(TenantId tenant) const;
  int SlotsOf(HolderId holder) const;
  int Pins() const;
  int Ending() const;
  // Slots, plus reserved ones that hold no context.
  int Used() const;
  // Firm and ending slots plus the rest of each reservation: what eviction
  // cannot free.
  int Committed() const;

  // Whether any gated context or reservation is held by a live process.
  bool HasCommands() const;
  // Tenants with a reservation or with gated contexts that stay.
  std::set<TenantId> CommittedTenants() const;
  // Those of them that only they themselves can take off the device.
  std::set<TenantId> FirmTenants() const;
  // Tenants that count against max_tenants.
  std::set<TenantId> ActiveTenants() const;
  std::optional<TenantId> ExclusiveTenant() const;

  std::map<SlotId, Slot> slots;
  std::map<TicketId, Lease> leases;
  std::map<TenantId, int> leases_by_tenant;
  std::map<TicketId, Request> reservations;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_LEDGER_H_
