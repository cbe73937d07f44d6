// Getting a real context from the driver, with npud's leave.
//
// When the driver refuses, as it may because of outsiders:
//
// - A width of zero, or of more than the array, fails at once with a line on
//   stderr. A bad pointer, no heap or no memory returns the errno.
// - If the NPU is full, or another program has the columns, the gate waits and
//   repeats the call (common/amdxdna/refusal.h tells these apart).
// - After three refusals that look like lost slots, npud shrinks its budget. It
//   believes in no more lost slots than it knows of contexts.
// - If only this program's contexts have the columns, they are swapped out. If
//   they are firm, it gets the errno and a line on stderr.
// - After three unexplained refusals npud probes the device, at most once a
//   second; a gate's word alone never makes it sick. If it is well, the gate
//   tries again and then returns the errno.
//
// AMD's out-of-tree driver makes the firmware's context at a context's first
// run, and again after 4 s of idleness, so those runs take the turn too.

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
