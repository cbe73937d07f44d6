#ifndef NPUD_DAEMON_SESSION_INTERVENTIONS_H_
#define NPUD_DAEMON_SESSION_INTERVENTIONS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/telemetry/viewer.h"
#include "daemon/rpc/connections.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

// What a viewer does to work that is not its connection's. admin.proto has the
// contracts.
class Interventions {
 public:
  Interventions(Arbiter& arbiter, const Connections& connections)
      : arbiter_(arbiter), connections_(connections) {}

  absl::StatusOr<v1::CancelResponse> Cancel(const v1::CancelRequest& untrusted,
                                            const Viewer& viewer);
  absl::StatusOr<v1::EvictContextsResponse> Evict(
      const v1::EvictContextsRequest& untrusted, const Viewer& viewer);

  // Leaves a trace of who asked for `kind`, a literal.
  void Record(const Viewer& viewer, const char* kind, uint64_t count = 0,
              uint64_t job = 0, uint64_t context = 0);

 private:
  Arbiter& arbiter_;
  const Connections& connections_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_INTERVENTIONS_H_
