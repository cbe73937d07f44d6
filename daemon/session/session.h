#ifndef NPUD_DAEMON_SESSION_SESSION_H_
#define NPUD_DAEMON_SESSION_SESSION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/formats/preflight.h"
#include "common/os/unix_socket.h"
#include "daemon/executor/executor.h"
#include "daemon/executor/job_queue.h"
#include "daemon/scheduler/arbiter.h"
#include "daemon/session/artifact_store.h"
#include "daemon/session/buffers.h"
#include "daemon/session/exclusivity.h"
#include "daemon/session/job_check.h"
#include "daemon/session/quotas.h"
#include "daemon/session/ring_ports.h"
#include "proto/npud.pb.h"

namespace npud::daemon {

// What all sessions share.
struct SessionEnvironment {
  const ExecutorEnvironment& machine;
  Executor& executor;
  ArtifactStore& store;
  // A reload changes the timeouts.
  Limits limits;
  const bool simulated;
  bool batching = false;
  // Members of this group may administer npud, as may root and its own user,
  // but none of them from a container.
  std::optional<gid_t> admin_group;
  Users users{limits};
  // Known once the device is open, which is before any session is asked.
  formats::Target target;
};

// Everything that one connection has. It knows nothing of gRPC; npud.proto has
// the contract of each call. Destroying it frees all of it.
class Session {
 public:
  Session(SessionEnvironment& environment, const Peer& peer);

  absl::Status Hello(const v1::HelloRequest& untrusted);
  absl::StatusOr<v1::LoadKernelResponse> LoadKernel(
      const v1::KernelSpec& untrusted, const Uploads& uploads);
  // Calls `done`, now or later, unless it refuses the job. Without
  // `on_ring_closed`, the job's ring is declined. An answer's outputs count as
  // the user's buffers for as long as they are kept.
  using Done = std::function<void(absl::StatusOr<JobAnswer>)>;
  absl::StatusOr<JobId> Submit(
      std::shared_ptr<const v1::Job> untrusted, const Uploads& uploads,
      Done done, RingPorts::ClosedHandler on_ring_closed = nullptr);
  void CloseRings() { rings_.CloseAll(); }
  void Cancel(JobId id);
  void Evict(uint64_t kernel, std::function<void(absl::StatusOr<bool>)> done);
  void Release(const v1::ReleaseRequest& untrusted);
  Buffers& buffers() { return buffers_; }
  UserQuotas& quotas() { return quotas_; }

  // Fails the queued jobs and all later ones with `cause`.
  void Refuse(const absl::Status& cause);
  bool idle() const {
    return (!jobs_ || jobs_->size() == 0) && !rings_.AnyOpen();
  }

  // Null until it has joined its domain, as its first job or Evict makes it.
  JobQueue* jobs() { return jobs_ ? &*jobs_ : nullptr; }

  const Owner& owner() const { return *owner_; }
  UserId user() const { return owner_->user(); }
  Viewer viewer() const { return {*owner_, administrator_, confined_}; }

 private:
  void JoinCommand(const std::string& untrusted_token);
  // Joins the domain on first use.
  Domain& domain();
  std::shared_ptr<Pin> PinFor(const Kernel& kernel);
  absl::Status OfferRing(const v1::Job& untrusted, Job& job,
                         RingPorts::ClosedHandler on_closed);
  void Fill(const std::shared_ptr<Job>& job, std::vector<InlineInput> inputs,
            std::shared_ptr<const v1::Job> request);

  SessionEnvironment& environment_;
  // Hello replaces it.
  std::shared_ptr<const Owner> owner_;
  const bool confined_;
  const bool administrator_;
  UserQuotas quotas_;
  absl::Status refusal_;
  // The `npuctl exec` or the container that it runs under, if any.
  std::shared_ptr<const core::TenantId> command_;
  // Declared before the jobs, which use the domain as they end.
  std::shared_ptr<const Executor::Membership> membership_;
  // By the design's hash.
  std::map<std::string, std::weak_ptr<Pin>> pins_;
  uint64_t next_kernel_ = 1;
  Kernels kernels_;
  Buffers buffers_;
  RingPorts rings_;
  bool wants_exclusivity_ = false;
  std::optional<Exclusivity> exclusivity_;
  std::optional<JobQueue> jobs_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_SESSION_SESSION_H_
