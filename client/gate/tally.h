// Counts what the program does on the NPU, for npud's history.

#ifndef NPUD_CLIENT_GATE_TALLY_H_
#define NPUD_CLIENT_GATE_TALLY_H_

#include <cstdint>

#include "client/gate/context.h"
#include "client/gate/link.h"

namespace npud::gate {

// The command `number`, as the program counts, is in the buffer `packet`. Takes
// no lock.
void NoteSubmit(Context& context, uint64_t number, uint32_t packet);

// The program's wait for that command has ended, which counts as a use. If the
// run took long, this looks whether the driver's watchdog ended the run, and
// tells npud.
void NoteEnd(int fd, Context& context, uint64_t number);

// Adds up what the contexts have done so far. Call it before one ends, and
// without the table's lock.
void Tally();

// Tells npud what has been added up, if there is anything.
void SendTally(Link& link);
// Also waits a moment for npud to have read it, which it may not do once the
// process has exited.
void DeliverTally();

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_TALLY_H_
