#include "daemon/session/session.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "daemon/telemetry/job_event.h"

namespace npud::daemon {
namespace {

constexpr size_t kMaxNameBytes = 256;

}  // namespace

Session::Session(SessionEnvironment& environment, const Peer& peer)
    : environment_(environment),
      owner_{.uid = peer.uid, .pid = peer.pid},
      administrator_(peer.uid == 0 || peer.uid == geteuid() ||
                     std::ranges::count(peer.groups, environment.admin_group) >
                         0),
      quotas_(environment.users.Of(peer.uid)),
      buffers_(quotas_),
      // A ring's last runs may be counted after the session has gone.
      rings_([&environment, owner = shared_owner_](
                 uint64_t runs, absl::Duration npu_time, absl::Time since) {
        environment.jobs_completed += runs;
        environment.arbiter.events().RecordRuns(owner, runs, npu_time, since);
      }) {}

absl::Status Session::CheckAdministrator() const {
  if (administrator_) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "only root and members of npud's --admin-group may do this; use sudo");
}

absl::Status Session::Hello(const v1::HelloRequest& untrusted) {
  if (membership_ != nullptr || next_kernel_ > 1) {
    return absl::InvalidArgumentError(
        "Hello must come before this connection's first load or job; for "
        "another share group, open another connection");
  }
  const std::string& group = untrusted.share_group();
  if (group.size() > kMaxNameBytes || group != Printable(group)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the share group ", Quoted(group), " is not usable; choose ",
        "printable text of up to ", kMaxNameBytes, " bytes"));
  }
  wants_exclusivity_ = untrusted.exclusive();
  owner_.share_group = group;
  owner_.label = Printable(untrusted.label(), kMaxNameBytes);
  if (!untrusted.command().empty()) {
    command_ = environment_.arbiter.JoinCommand(
        uid(), untrusted.command().substr(0, kMaxNameBytes));
  }
  return absl::OkStatus();
}

Domain& Session::domain() {
  if (membership_ == nullptr) {
    membership_ = environment_.domains.Join(owner_);
    *shared_owner_ = owner_;
    Arbiter& arbiter = environment_.arbiter;
    // The rest of its share group must stay out too.
    const core::TenantId tenant = command_             ? *command_
                                  : wants_exclusivity_ ? arbiter.NewTenant()
                                                       : membership_->tenant;
    jobs_.emplace(environment_.loop, arbiter.events(), membership_->domain,
                  tenant);
    if (wants_exclusivity_) {
      jobs_->SetHeld(true);
      exclusivity_.emplace(
          arbiter, owner_, tenant, [this](const absl::Status& answer) {
            answer.ok() ? jobs_->SetHeld(false) : jobs_->CancelAll(answer);
          });
    }
  }
  return membership_->domain;
}

absl::StatusOr<v1::LoadKernelResponse> Session::LoadKernel(
    const v1::KernelSpec& untrusted, const Uploads& uploads) {
  if (kernels_.size() >= kMaxKernels) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this client has ", kMaxKernels, " kernels already; release some"));
  }
  KernelLoader loader(environment_.store, environment_.target, uid(), uploads);
  if (const auto missing = loader.Missing(untrusted); !missing.empty()) {
    v1::LoadKernelResponse response;
    response.mutable_missing()->Assign(missing.begin(), missing.end());
    return response;
  }
  NPUD_ASSIGN_OR_RETURN(Kernel kernel, loader.Load(untrusted));
  if (untrusted.pinned()) kernel.pin = PinFor(kernel);
  v1::LoadKernelResponse response = Describe(kernel);
  response.set_kernel(next_kernel_);
  kernels_[next_kernel_++] = std::make_shared<Kernel>(std::move(kernel));
  return response;
}

std::shared_ptr<Pin> Session::PinFor(const Kernel& kernel) {
  std::erase_if(pins_,
                [](const auto& entry) { return entry.second.expired(); });
  const std::string& design = kernel.design->sha256;
  std::shared_ptr<Pin> pin = pins_[design].lock();
  if (pin == nullptr ||
      (pin->established && !pin->membership->domain.HasContext(design))) {
    Owner owner = owner_;
    owner.share_group.clear();
    pin = std::make_shared<Pin>(Pin{environment_.domains.Join(owner)});
    pins_[design] = pin;
  }
  return pin;
}

absl::StatusOr<JobQueue::JobId> Session::Submit(
    const v1::Job& untrusted, const Uploads& uploads, JobQueue::Done done,
    RingPorts::ClosedHandler on_ring_closed) {
  NPUD_RETURN_IF_ERROR(draining_);
  domain();
  // A connection's first job is free, so one client's flood refuses no other.
  const Quota::Charge charge = quotas_.jobs.Take(1);
  if (charge == nullptr && !idle()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "this user has ", quotas_.jobs.limit(),
        " unfinished jobs; wait for some, or raise npud's --user-jobs"));
  }
  KernelLoader loader(environment_.store, environment_.target, uid(), uploads);
  absl::StatusOr<Job> created =
      Job::Create(untrusted, kernels_, buffers_, loader, environment_.limits);
  EventLog& events = environment_.arbiter.events();
  Origin origin = events.NewJob(shared_owner_);
  if (!created.ok()) {
    RecordJob(events, origin, EventLoop::Now(), created.status());
    return created.status();
  }
  Job& job = *created;
  job.set_origin(std::move(origin));
  NPUD_RETURN_IF_ERROR(OfferRing(untrusted, job, std::move(on_ring_closed)));
  if (exclusivity_) exclusivity_->Request();
  return jobs_->Add(std::move(job),
                    [this, charge, done = std::move(done)](auto result) {
                      Record(result);
                      if (exclusivity_ && jobs_->size() == 0)
                        exclusivity_->WithdrawUnlessGranted();
                      if (result.ok())
                        result->set_simulated(environment_.simulated);
                      done(std::move(result));
                    });
}

Quota::Charge Session::ChargeOutputs(const v1::JobResult& result) {
  uint64_t bytes = 0;
  for (const auto& output : result.outputs()) bytes += output.data().size();
  return bytes == 0 ? nullptr : quotas_.buffer_bytes.Overdraw(bytes);
}

absl::Status Session::OfferRing(const v1::Job& untrusted, Job& job,
                                RingPorts::ClosedHandler on_closed) {
  // The client has moved on, and this job may need the slot of an idle ring.
  const Domain& home = job.pin() ? job.pin()->membership->domain : domain();
  if (!home.HasContext(job.key())) rings_.CloseAll();
  if (untrusted.ring() == 0 || !on_closed) return absl::OkStatus();
  auto record = [this,
                 on_closed = std::move(on_closed)](v1::RingClosed closed) {
    if (closed.has_failure()) {
      v1::JobResult& failure = *closed.mutable_failure();
      EventLog& events = environment_.arbiter.events();
      const Origin origin = events.NewJob(shared_owner_);
      failure.set_job(origin.job);
      failure.set_simulated(environment_.simulated);
      RecordJob(events, origin,
                EventLoop::Now() - absl::Nanoseconds(failure.timing().npu_ns()),
                failure);
      Record(failure);
    }
    on_closed(std::move(closed));
  };
  NPUD_ASSIGN_OR_RETURN(auto port, rings_.For(untrusted, buffers_, record));
  job.set_ring(std::move(port), environment_.batching);
  return absl::OkStatus();
}

void Session::Record(const absl::StatusOr<v1::JobResult>& result) {
  if (result.ok() && result->state() == v1::RUN_STATE_COMPLETED) {
    ++environment_.jobs_completed;
    return;
  }
  // Those that the client gave up are not failures.
  const absl::Status& status = result.status();
  if (absl::IsCancelled(status) || absl::IsUnavailable(status)) return;
  ++environment_.jobs_failed;
}

void Session::Cancel(JobQueue::JobId id) {
  if (jobs_) jobs_->Cancel(id, absl::CancelledError("cancelled while queued"));
}

void Session::Evict(uint64_t id,
                    std::function<void(absl::StatusOr<bool>)> done) {
  const auto it = kernels_.find(id);
  if (it == kernels_.end()) {
    return done(absl::NotFoundError(
        absl::StrCat("this connection has no kernel ", id, "; load it first")));
  }
  const Kernel& kernel = *it->second;
  if (kernel.pin) {
    kernel.pin->established = false;
    kernel.pin->evicted = true;
  }
  (kernel.pin ? kernel.pin->membership->domain : domain())
      .Evict(kernel.design->sha256, std::move(done));
}

void Session::Release(const v1::ReleaseRequest& untrusted) {
  rings_.Release(untrusted);
  for (const uint64_t id : untrusted.kernels()) kernels_.erase(id);
  for (const uint64_t id : untrusted.buffers()) buffers_.Release(id);
}

void Session::Drain(const absl::Status& cause) {
  draining_ = cause;
  rings_.CloseAll();
  if (jobs_) jobs_->CancelAll(cause);
}

}  // namespace npud::daemon
