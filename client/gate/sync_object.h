// A context's sync object. The program keeps that of the first real context,
// and numbers its commands as if there had been no other.
//
// The functions for calls return 0 or the errno, or nothing if the call should
// go to the driver as it is.

#ifndef NPUD_CLIENT_GATE_SYNC_OBJECT_H_
#define NPUD_CLIENT_GATE_SYNC_OBJECT_H_

#include <optional>

#include "client/gate/context.h"
#include "client/gate/next.h"
#include "common/amdxdna/abi.h"

namespace npud::gate {

std::optional<int> OnTimelineWait(const Call& call);
std::optional<int> OnSyncobjDestroy(const Call& call);
// For any other call that may name a sync object. A context whose own it names
// becomes firm, and from then on that object gets each command's fence.
std::optional<int> OnOtherSyncCall(const Call& call);

// The same for those that a submit names. Returns 0 or the errno.
int ShareDependencies(int fd, const amdxdna::ExecCmd& submit);

// Gives the program's sync object the points that it lacks. Needs the table's
// lock.
void CatchUp(Context& context);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SYNC_OBJECT_H_
