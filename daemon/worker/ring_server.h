#ifndef NPUD_DAEMON_WORKER_RING_SERVER_H_
#define NPUD_DAEMON_WORKER_RING_SERVER_H_

#include "daemon/worker/runner.h"
#include "proto/worker.pb.h"

namespace npud::worker {

// Serves one opening of a ring on a thread of its own, which reports
// `ring_ended` once it has let go of the ring and its routes. A route that
// cannot be planned closes the ring, and the client then learns the cause by
// sending the job to npud. `environment` must last as long as the process.
void ServeRing(const RunEnvironment& environment, const wire::Route& opening);

}  // namespace npud::worker

#endif  // NPUD_DAEMON_WORKER_RING_SERVER_H_
