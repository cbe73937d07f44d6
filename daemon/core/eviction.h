// Which cached context gives way.

#ifndef NPUD_DAEMON_CORE_EVICTION_H_
#define NPUD_DAEMON_CORE_EVICTION_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "daemon/core/state.h"
#include "daemon/core/types.h"

namespace npud::core {

using SlotFilter = absl::FunctionRef<bool(SlotId, const Slot&)>;

// Of the cached contexts that pass `filter`, the idle one that was used least
// recently.
std::optional<SlotId> IdleVictim(const Ledger& ledger, SlotFilter filter);

// Of the cached contexts that pass `filter`, the oldest that is in use.
std::optional<SlotId> BusyVictim(const Ledger& ledger, SlotFilter filter);

// Records that `slot` is being evicted, and returns the command for that.
Command Evict(State& state, SlotId slot);

// Revokes the first lease that passes `filter` and is not yet revoked.
std::optional<Command> RevokeOne(Ledger& ledger,
                                 absl::FunctionRef<bool(const Lease&)> filter);

}  // namespace npud::core

#endif  // NPUD_DAEMON_CORE_EVICTION_H_
