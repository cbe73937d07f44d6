// What each of gRPC's methods does.

#ifndef NPUD_DAEMON_RPC_METHODS_H_
#define NPUD_DAEMON_RPC_METHODS_H_

#include "daemon/rpc/call.h"
#include "daemon/rpc/rpc_server.h"

namespace npud::daemon {

// Lets the calls of every method arrive. `parts` is used only for a call that
// has a session. Needs the loop's lock.
void ServeMethods(CallEnvironment& calls, const RpcServer::Parts* parts);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_METHODS_H_
