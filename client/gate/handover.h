// Carries a process's holds across an exec. XRT leaves the device open on exec,
// so its real contexts live on in the new program; other runtimes' contexts
// end, as do those that are swapped out.

#ifndef NPUD_CLIENT_GATE_HANDOVER_H_
#define NPUD_CLIENT_GATE_HANDOVER_H_

namespace npud::gate {

// An exec call that lacks only its environment.
using ExecFunction = int (*)(const void* call, char* const* environment);

// Calls `exec` so that, if it succeeds, npud frees the contexts that it ends
// and the new program's gate knows of the rest. Returns as `exec` does.
int ExecWithHolds(ExecFunction exec, const void* call,
                  char* const* environment);

// Takes over what the previous program of this process held.
void AdoptHolds();

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_HANDOVER_H_
