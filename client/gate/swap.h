// Swapping contexts out. creation.h brings them back.

#ifndef NPUD_CLIENT_GATE_SWAP_H_
#define NPUD_CLIENT_GATE_SWAP_H_

#include <cstdint>

#include "client/gate/context.h"
#include "client/gate/link.h"
#include "client/gate/table.h"

namespace npud::gate {

// Notes an order of npud's for FollowOrders(). Needs the table's lock.
void OrderSwap(Context& context, int64_t if_idle_ms);

// Orders one context out, unless one is on its way out already.
void OrderOwnSwap();

// Orders out the contexts that are not this wide. Returns whether there are
// any.
bool OrderOtherWidthsOut(uint32_t columns);

// Carries out what it can, and tells npud. Returns whether some orders wait for
// runs to end, and so it must be called again soon.
bool FollowOrders(Link& link);

// The context must be in use, and not out.
void MakeFirm(Context& context);

// These need the table's lock.

// Contexts that go together stay together, so one firm one makes all firm.
void SpreadFirmness(Table& table);
// Whether the driver has dropped a context, after that answer to its destroy.
bool IsDestroyed(int error);
// Closes what the gate itself has in the open file for a real context that is
// gone, or one that is about to be made.
void CloseRealSync(Context& context);
void DropBallast(Context& context);
void TakeBallast(Context& context);

}  // namespace npud::gate

#endif  // NPUD_CLIENT_GATE_SWAP_H_
