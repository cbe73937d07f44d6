// The core's vocabulary as text. Holders are h1, h2…, tenants T1, requests #1
// and slots s1.
//
// "<-" marks a decision of the core. A broken promise ends a trace, with the
// ledger and the queue.

#ifndef NPUD_TESTS_SIMULATION_TRACE_H_
#define NPUD_TESTS_SIMULATION_TRACE_H_

#include <cstdint>
#include <string>

#include "daemon/scheduler/core/scheduler.h"
#include "daemon/scheduler/core/types.h"

namespace npud::simulation {

template <typename Id>
uint64_t Number(Id id) {
  return static_cast<uint64_t>(id);
}

std::string Describe(const core::Request& request);
std::string Describe(const core::Decision& decision);
// The ledger and the queue, a line for each entry.
std::string Describe(const core::Scheduler& scheduler);

}  // namespace npud::simulation

#endif  // NPUD_TESTS_SIMULATION_TRACE_H_
