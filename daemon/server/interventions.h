#ifndef NPUD_DAEMON_SERVER_INTERVENTIONS_H_
#define NPUD_DAEMON_SERVER_INTERVENTIONS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "daemon/arbiter/arbiter.h"
#include "daemon/server/caller.h"
#include "daemon/server/connections.h"
#include "proto/admin.pb.h"

namespace npud {

// What a caller does to work that is not its connection's. admin.proto has the
// contracts.
class Interventions {
 public:
  Interventions(Arbiter& arbiter, const Connections& connections)
      : arbiter_(arbiter), connections_(connections) {}

  absl::StatusOr<v1::CancelResponse> Cancel(const v1::CancelRequest& untrusted,
                                            const Caller& caller);
  absl::StatusOr<v1::EvictContextsResponse> Evict(
      const v1::EvictContextsRequest& untrusted, const Caller& caller);

  // Leaves a trace of who asked for `kind`, a literal.
  void Record(const Caller& caller, const char* kind, uint64_t count = 0,
              uint64_t job = 0, uint64_t context = 0);

 private:
  Arbiter& arbiter_;
  const Connections& connections_;
};

}  // namespace npud

#endif  // NPUD_DAEMON_SERVER_INTERVENTIONS_H_
