// What `npuctl exec` would do, for a container whose image does not have it.

#ifndef NPUD_CLIENT_GATE_CONTAINER_H_
#define NPUD_CLIENT_GATE_CONTAINER_H_

namespace npud::gate {

// Waits for what $NPUD_CONTEXTS and $NPUD_EXCLUSIVE ask for, which then lasts
// as long as this process, and takes both from the environment so that
// descendants only share it. Exits if that fails. REQUIRES: there is no other
// thread.
void ReserveForContainer();

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_CONTAINER_H_
