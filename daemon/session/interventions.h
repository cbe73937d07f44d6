#ifndef NPUD_DAEMON_SESSION_INTERVENTIONS_H_
#define NPUD_DAEMON_SESSION_INTERVENTIONS_H_

#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/session/session.h"
#include "proto/admin.pb.h"

namespace npud::daemon {

// What a viewer does to work that is not its connection's. admin.proto has the
// contracts.
class Interventions {
 public:
  // Visits every session.
  using Sessions = std::function<void(absl::FunctionRef<void(Session&)>)>;

  Interventions(const ExecutorEnvironment& machine, Sessions sessions)
      : machine_(machine),
        arbiter_(machine.arbiter),
        for_each_session_(std::move(sessions)) {}

  absl::StatusOr<v1::CancelResponse> Cancel(const v1::CancelRequest& untrusted,
                                            const Viewer& viewer);
  absl::StatusOr<v1::KillResponse> Kill(const v1::KillRequest& untrusted,
                                        const Viewer& viewer);
  absl::StatusOr<v1::EvictContextsResponse> Evict(
      const v1::EvictContextsRequest& untrusted, const Viewer& viewer);

  // OK if the viewer may drain and resume, and then `kind`, a literal, is
  // recorded.
  absl::Status Administer(const Viewer& viewer, const char* kind);

 private:
  void Record(const Viewer& viewer, const char* kind, uint64_t count = 0,
              uint64_t job = 0, uint64_t context = 0);

  const ExecutorEnvironment& machine_;
  Arbiter& arbiter_;
  const Sessions for_each_session_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_INTERVENTIONS_H_
