// Which contexts the program is using, and which it will miss least.

#ifndef NPUD_CLIENT_GATE_USAGE_H_
#define NPUD_CLIENT_GATE_USAGE_H_

#include "client/gate/context.h"
#include "client/gate/table.h"

namespace npud::gate {

// Notes that the program wants the context now. Takes no lock.
void NoteUse(Context& context);

// Whether a run may be in flight on the real context. Asks the driver unless
// the gate has seen the last one end. Needs the table's lock.
bool HasRunInFlight(Context& context);

// The same for a run of another process that has the open file.
bool HasUnseenRun(const Context& context);

// How many contexts the program is using, if it wants this one, which is out.
int WorkingSet(const Table& table, const Context& wanted);

// The context to swap out in favour of another of the program's, or null. In a
// loop that is the one needed last, as in the core.
Context* ChooseVictim(const Table& table);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_USAGE_H_
