// What each of gRPC's methods does. Calling one of these functions, under the
// loop's lock, lets one more call of each method arrive at a time.

#ifndef NPUD_DAEMON_RPC_METHODS_H_
#define NPUD_DAEMON_RPC_METHODS_H_

#include "daemon/rpc/call.h"
#include "daemon/rpc/rpc_server.h"
#include "proto/admin.grpc.pb.h"

namespace npud::daemon {

// Those with which clients run jobs.
void ServeJobMethods(CallEnvironment& calls, const RpcServer::Parts& parts);

// Those that look into npud or step in, from both services.
void ServeAdminMethods(CallEnvironment& calls, v1::Admin::AsyncService& admin,
                       const RpcServer::Parts& parts);

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_RPC_METHODS_H_
