// The thread that answers npud while the program does other things. It has all
// signals blocked, and sleeps without a timer until npud rings its bell.

#ifndef NPUD_CLIENT_GATE_HELPER_H_
#define NPUD_CLIENT_GATE_HELPER_H_

namespace npud::gate {

// Starts it unless it runs. Returns its bell, or -1 if there can be none. The
// table must have a context, and only one thread may call this at a time.
int StartHelper();

// Ends it if the table has no context left, so that it never keeps a process
// alive whose own threads have ended.
void DismissHelper();

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_HELPER_H_
