// Making contexts, and bringing them back. A process does one at a time, so
// that its threads do not take slots from each other. slot_request.h says how
// each can end.

#ifndef NPUD_CLIENT_GATE_CREATION_H_
#define NPUD_CLIENT_GATE_CREATION_H_

#include "client/gate/next.h"
#include "client/gate/table.h"

namespace npud::gate {

// Serves the program's CREATE_HWCTX. Returns 0 or the errno.
int CreateContext(const Call& call);

// Says why a child's call on its parent's context has failed.
void ExplainLostInheritance();

// The slow half of MakeReady().
int BringBack(Use& use, bool firm);

// Returns 0 once the context is real and takes runs, or is gone. With `firm` it
// then stays so. Otherwise returns the errno for the program's call.
inline int MakeReady(Use& use, bool firm = false) {
  const bool ready =
      use && (use->state & (Context::kOut | Context::kClosing)) == 0;
  return ready && !firm ? 0 : BringBack(use, firm);
}

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_CREATION_H_
