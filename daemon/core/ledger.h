// Who has which slot. A slot stays in the ledger until its context is
// destroyed.

#ifndef NPUD_DAEMON_CORE_LEDGER_H_
#define NPUD_DAEMON_CORE_LEDGER_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "daemon/core/types.h"

namespace npud::core {

struct Slot {
  // kPreparing -> kPrepared -> kCreating -> kLive -> kEvicting. A gated slot
  // starts at kPrepared and ends at kLive. From kCreating on, any slot becomes
  // kEnding if its process dies and the driver keeps the context for a run.
  enum class State {
    kPreparing,
    kPrepared,
    kCreating,
    kLive,
    kEvicting,
    kEnding
  };

  // Whether its holder, rather than npud, decides when it is freed.
  bool firm() const { return kind != Kind::kCached && !doomed; }

  // Whether it will soon be free without anybody's asking again.
  bool leaving() const { return doomed && state >= State::kLive && !ending(); }
  bool ending() const { return state == State::kEnding; }

  HolderId holder{};
  TenantId tenant{};
  Kind kind = Kind::kCached;
  std::string key;
  int columns = 1;
  State state = State::kPreparing;
  // Takes no new lease, and is evicted as soon as it has none. Stays set while
  // it is being evicted.
  bool doomed = false;
  // When it was granted, and from kLive on when its context was created.
  absl::Time since;
  absl::Time last_used;
  int leases = 0;
};

struct Lease {
  HolderId holder{};
  TenantId tenant{};
  SlotId slot{};
  bool revoked = false;
};

// The maps are ordered so that a simulation replays exactly. Slots and
// reservations are few, so they are scanned. Leases may be many, so they are
// counted, and only AddLease and EndLease add or remove one.
struct Ledger {
  void AddLease(const Request& request, SlotId slot);
  // Returns the slot that `ticket` had a lease on, if any.
  Slot* EndLease(TicketId ticket);

  // The context with this key that takes leases, or will once it is created.
  const std::pair<const SlotId, Slot>* Find(HolderId holder,
                                            std::string_view key) const;
  bool IsLeased(SlotId slot) const;

  int Reserved(TenantId tenant) const;
  int SlotsOf(TenantId tenant) const;
  int FirmSlotsOf(TenantId tenant) const;
  int Pins() const;
  int Ending() const;
  // Slots, plus reserved ones that hold no context.
  int Used() const;
  // Firm and ending slots plus the rest of each reservation: what eviction
  // cannot free.
  int Committed() const;

  // Tenants with gated contexts or a reservation, which cannot be revoked.
  std::set<TenantId> CommittedTenants() const;
  // Tenants that count against max_tenants.
  std::set<TenantId> ActiveTenants() const;
  std::optional<TenantId> ExclusiveTenant() const;

  std::map<SlotId, Slot> slots;
  std::map<TicketId, Lease> leases;
  std::map<TenantId, int> leases_by_tenant;
  std::map<TicketId, Request> reservations;
};

}  // namespace npud::core

#endif  // NPUD_DAEMON_CORE_LEDGER_H_
