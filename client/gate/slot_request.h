// Getting a real context from the driver, with npud's leave.

#ifndef NPUD_CLIENT_GATE_SLOT_REQUEST_H_
#define NPUD_CLIENT_GATE_SLOT_REQUEST_H_

#include "client/gate/context.h"

namespace npud::gate {

// Makes the real context from the recipe, once npud grants a slot and the turn,
// and again for as long as the driver has no room. Returns 0 or the errno.
//
// `context` is out, and the caller keeps it in the table and has the creation
// lock. One that is not listed yet gets its numbers for the program here.
//
// A wait past the deadline, or a sick device, ends the process instead:
// programs would turn an errno into an exit code that CI cannot tell from a
// failed test.
int MakeRealContext(int fd, Context& context, bool firm);

// Says why the driver has just refused a buffer or a context with `error`, if
// that is a full heap.
void ExplainFullHeap(int error);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SLOT_REQUEST_H_
