// Turns the program's numbers for its contexts into the real ones.

#ifndef NPUD_CLIENT_GATE_CALLS_H_
#define NPUD_CLIENT_GATE_CALLS_H_

#include <optional>

#include "client/gate/next.h"

namespace npud::gate {

// Serves a DRM call on a descriptor that may have contexts. Returns 0 or the
// errno, or nothing if the call should go to the driver as it is.
std::optional<int> Translate(const Call& call);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_CALLS_H_
