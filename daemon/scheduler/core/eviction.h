// Which cached context gives way.

#ifndef NPUD_DAEMON_SCHEDULER_CORE_EVICTION_H_
#define NPUD_DAEMON_SCHEDULER_CORE_EVICTION_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "daemon/scheduler/core/state.h"
#include "daemon/scheduler/core/types.h"

namespace npud::core {

using SlotFilter = absl::FunctionRef<bool(SlotId, const Slot&)>;

// A lease's key, as a UseHistory knows it. A collision can only make for a
// poorer choice of victim.
uint64_t UseKey(const std::string& key);

// Of the cached contexts that pass `filter`, the idle one that was used least
// recently, with two exceptions. One that a queued request wants goes last. And
// a holder that is in a loop gives up the one that it will need latest.
std::optional<SlotId> IdleVictim(const State& state, SlotFilter filter);

// Of the cached contexts that pass `filter`, the oldest that is in use.
std::optional<SlotId> BusyVictim(const Ledger& ledger, SlotFilter filter);

// Revokes the first lease that passes `filter` and is not yet revoked.
std::optional<Decision> RevokeOne(Ledger& ledger,
                                  absl::FunctionRef<bool(const Lease&)> filter);

}  // namespace npud::core

#endif  // NPUD_DAEMON_SCHEDULER_CORE_EVICTION_H_
