#ifndef NPUD_CLIENT_GATE_CREATION_H_
#define NPUD_CLIENT_GATE_CREATION_H_

#include "client/gate/driver.h"
#include "common/amdxdna/abi.h"

namespace npud::gate {

// Makes the program's CREATE_HWCTX call once npud grants a slot and the turn,
// and again for as long as the driver has no room. Returns 0 or the errno.
//
// A wait past the deadline, or a sick device, ends the process instead:
// programs would turn an errno into an exit code that CI cannot tell from a
// failed test.
int CreateContext(const Driver& driver, unsigned long request,
                  amdxdna::CreateHwctx* arguments);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_CREATION_H_
